from tests.fuzzing import records, replies, typed

TARGETS = {
    each.__name__: each
    for each in (
        typed.wdl,
        typed.inputs,
        typed.configuration,
        typed.sheet,
        typed.samples,
        replies.scheduler,
        records.records,
    )
}
