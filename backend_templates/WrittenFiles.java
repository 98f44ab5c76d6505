import cromwell.backend.BackendConfigurationDescriptor;
import cromwell.backend.impl.sfs.config.ConfigBackendFileHashingActor;
import cromwell.backend.impl.sfs.config.ConfigBackendLifecycleActorFactory;
import cromwell.backend.standard.callcaching.StandardFileHashingActor;
import cromwell.backend.standard.callcaching.StandardFileHashingActorParams;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import scala.Option;
import scala.util.Success;
import scala.util.Try;

/**
 * Cromwell's backend, except that a file from write_lines and its like is hashed by its content.
 *
 * Each run writes such a file anew, into a random folder. By its path or time, no task that reads it is ever reused.
 */
public final class WrittenFiles extends ConfigBackendLifecycleActorFactory {
  private static final Pattern NAMED_BY_ITS_MD5 = Pattern.compile("/write_[a-z]+_([0-9a-f]{32})\\.tmp$");

  public WrittenFiles(String name, BackendConfigurationDescriptor configuration) {
    super(name, configuration);
  }

  @Override
  public Option<Class<? extends StandardFileHashingActor>> fileHashingActorClassOption() {
    return Option.apply(Hasher.class);
  }

  public static final class Hasher extends ConfigBackendFileHashingActor {
    public Hasher(StandardFileHashingActorParams parameters) {
      super(parameters);
    }

    @Override
    public Option<Try<String>> customHashStrategy(StandardFileHashingActor.SingleFileHashRequest request) {
      Matcher written = NAMED_BY_ITS_MD5.matcher(request.file().valueString());
      return written.find() ? Option.apply(new Success<>(written.group(1))) : super.customHashStrategy(request);
    }
  }
}
