import akka.actor.AbstractActor;
import akka.actor.ActorRef;
import akka.actor.Props;
import akka.actor.Terminated;
import cromwell.backend.BackendCacheHitCopyingActor.CopyAttemptError;
import cromwell.backend.BackendCacheHitCopyingActor.CopyOutputsCommand;
import cromwell.backend.BackendCacheHitCopyingActor.CopyingOutputsFailedResponse;
import cromwell.backend.BackendConfigurationDescriptor;
import cromwell.backend.BackendJobExecutionActor.JobSucceededResponse;
import cromwell.backend.impl.sfs.config.ConfigBackendFileHashingActor;
import cromwell.backend.impl.sfs.config.ConfigBackendLifecycleActorFactory;
import cromwell.backend.sfs.SharedFileSystemCacheHitCopyingActor;
import cromwell.backend.standard.callcaching.StandardCacheHitCopyingActor;
import cromwell.backend.standard.callcaching.StandardCacheHitCopyingActorParams;
import cromwell.backend.standard.callcaching.StandardFileHashingActor;
import cromwell.backend.standard.callcaching.StandardFileHashingActorParams;
import java.io.File;
import java.io.IOException;
import java.util.List;
import java.util.regex.Pattern;
import scala.Option;
import scala.util.Failure;
import scala.util.Success;
import scala.util.Try;

/**
 * Cromwell's backend, except that launcher has a say in what is reused. caper_like/cromwell/advisor.py answers.
 *
 * By itself, Cromwell does not look inside a folder or a list of files, and reuses an output that has been edited.
 */
public final class CheckedReuse extends ConfigBackendLifecycleActorFactory {
  private static final Pattern WRITTEN = Pattern.compile("/write_[a-z]+_[0-9a-f]{32}\\.tmp$");
  private static final String FOLDER = "callRootPath";

  public CheckedReuse(String name, BackendConfigurationDescriptor configuration) {
    super(name, configuration);
  }

  @Override
  public Option<Class<? extends StandardFileHashingActor>> fileHashingActorClassOption() {
    return Option.apply(Hasher.class);
  }

  /** Java cannot extend that class, and Cromwell only needs an actor that takes the same parameters. */
  @Override
  @SuppressWarnings("unchecked")
  public Option<Class<? extends StandardCacheHitCopyingActor>> cacheHitCopyingActorClassOption() {
    if (!Advisor.IS_THERE) return super.cacheHitCopyingActorClassOption();
    return Option.apply((Class<? extends StandardCacheHitCopyingActor>) (Class<?>) Linker.class);
  }

  public static final class Hasher extends ConfigBackendFileHashingActor {
    public Hasher(StandardFileHashingActorParams parameters) {
      super(parameters);
    }

    @Override
    public Option<Try<String>> customHashStrategy(StandardFileHashingActor.SingleFileHashRequest request) {
      String path = request.file().valueString();
      if (!Advisor.IS_THERE) return super.customHashStrategy(request);
      if (WRITTEN.matcher(path).find()) return ask(List.of("list", path));
      if (new File(path).isDirectory()) return ask(List.of("folder", path));
      Option<Try<String>> own = super.customHashStrategy(request);
      boolean isOutput = path.contains("/call-") && own.isDefined() && own.get().isSuccess();
      return isOutput ? ask(List.of("output", path, own.get().get())) : own;
    }
  }

  /** Has Cromwell's own actor link the outputs, and asks afterwards, so that a cleanup either sees the links or is seen. */
  public static final class Linker extends AbstractActor {
    private final StandardCacheHitCopyingActorParams parameters;
    private final ActorRef own;
    private String source = "";

    public Linker(StandardCacheHitCopyingActorParams parameters) {
      this.parameters = parameters;
      Props props = Props.create(SharedFileSystemCacheHitCopyingActor.class, parameters);
      own = getContext().watch(getContext().actorOf(props.withDispatcher(getContext().props().dispatcher())));
    }

    @Override
    public Receive createReceive() {
      return receiveBuilder()
          .match(Terminated.class, ended -> getContext().stop(getSelf()))
          .match(CopyOutputsCommand.class, this::begin)
          .match(JobSucceededResponse.class, linked -> getContext().getParent().tell(checked(linked), getSelf()))
          .matchAny(other -> (getSender().equals(own) ? getContext().getParent() : own).tell(other, getSelf()))
          .build();
    }

    private void begin(CopyOutputsCommand command) {
      source = command.jobDetritusFiles().getOrElse(FOLDER, () -> "");
      own.tell(command, getSelf());
    }

    private Object checked(JobSucceededResponse linked) {
      Try<String> answer = ask(List.of("reuse", source, linked.jobDetritusFiles().get().apply(FOLDER).toString())).get();
      if (answer.isSuccess()) return linked;
      CopyAttemptError refusal = new CopyAttemptError(answer.failed().get());
      return new CopyingOutputsFailedResponse(linked.jobKey(), parameters.cacheCopyAttempt(), refusal);
    }
  }

  private static Option<Try<String>> ask(List<String> question) {
    try {
      return Option.apply(new Success<>(Advisor.ask(question)));
    } catch (IOException refusal) {
      return Option.apply(new Failure<>(refusal));
    }
  }
}
