"""A small pipeline for many samples: one index that they share, and an alignment with its own index for each."""

from pathlib import Path

from tests.support.cli import write

WDL = """version 1.0
workflow w {{
  input {{ String sample  Array[File] reads  String line = "true"  String api_token = "" }}
  call index
  call align {{ input: sample = sample, reads = reads, genome = index.genome }}
  call count {{ input: sample = sample, line = line, bam = align.bam, token = api_token }}
  output {{ File bam = align.bam  File bai = align.bai  Int lines = count.lines  String name = sample }}
}}
task index {{ command <<< echo index >>{counter}; echo ACGT >genome >>> output {{ File genome = "genome" }} }}
task align {{
  input {{ String sample  Array[File] reads  File genome }}
  command <<< echo 'align ~{{sample}}' >>{counter}; cat '~{{sep="' '" reads}}' >out.bam; echo i >out.bam.bai >>>
  output {{ File bam = "out.bam"  File bai = "out.bam.bai" }}
}}
task count {{
  input {{ String sample  String line  File bam  String token }}
  command <<< echo 'count ~{{sample}}' >>{counter}; echo '~{{token}}' >&2; ~{{line}} && wc -l <~{{bam}} >>>
  runtime {{ maxRetries: 0 }}
  output {{ Int lines = read_int(stdout()) }}
}}"""


def cohort(lines):
    """The arguments for it. `lines` has what each sample's last task does first. The nth sample has n reads."""
    write("w.wdl", WDL.format(counter=Path("counter").absolute()))
    rows = ["sample\treads\tline"]
    for number, (sample, line) in enumerate(lines.items(), 1):
        if not (reads := Path(f"data/{number}.fq")).exists():
            write(reads, "read\n" * number)
        rows.append(f"{sample}\t{number}.fq\t{line}")
    return "w.wdl", "--samples", write("data/samples.tsv", "\n".join(rows))


def ran(task=""):
    lines = Path("counter").read_text().splitlines() if Path("counter").exists() else []
    return sorted(line for line in lines if line.startswith(task))


def statuses(results):
    return {each["label"]: each["status"] for each in results}
