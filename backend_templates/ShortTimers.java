import akka.actor.ActorRef;
import akka.actor.Cancellable;
import akka.actor.LightArrayRevolverScheduler;
import akka.event.LoggingAdapter;
import com.typesafe.config.Config;
import java.lang.reflect.Field;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import scala.concurrent.ExecutionContext;
import scala.concurrent.duration.FiniteDuration;

/**
 * Akka's scheduler, with the waits shortened that Cromwell has no setting for.
 *
 * They cost every task three to six seconds, and leave a long job's end unnoticed, and so uncached, for up to seven
 * minutes. Only polls and flushes are touched, never a time-out. A timer that is not recognised is left as it is.
 */
public final class ShortTimers extends LightArrayRevolverScheduler {
  private static final long TICK_MILLIS = 100;
  private static final long LONGEST_POLL_MILLIS = 5000;

  public ShortTimers(Config config, LoggingAdapter log, ThreadFactory threads) {
    super(config, log, threads);
  }

  @Override
  public Cancellable scheduleOnce(FiniteDuration delay, Runnable task, ExecutionContext context) {
    return super.scheduleOnce(shortened(delay, task), task, context);
  }

  @Override
  public Cancellable schedule(FiniteDuration first, FiniteDuration interval, Runnable task, ExecutionContext context) {
    return super.schedule(shortened(first, task), shortened(interval, task), task, context);
  }

  private static FiniteDuration shortened(FiniteDuration delay, Runnable task) {
    Object message = captured(task, "message");
    if (message == null || !(captured(task, "receiver") instanceof ActorRef)) return delay;
    String kind = message.getClass().getName();
    String receiver = ((ActorRef) captured(task, "receiver")).path().name();
    long millis = delay.toMillis();
    if (kind.endsWith("AsyncBackendJobExecutionActor$IssuePollRequest") && pollsAFile(message)) {
      millis = Math.min(millis / 10, LONGEST_POLL_MILLIS);
    } else if (kind.contains("TimerMsg") && isStepOrFlush(receiver, String.valueOf(captured(message, "key")))) {
      millis = Math.min(millis, TICK_MILLIS);
    } else {
      return delay;
    }
    return FiniteDuration.apply(millis, TimeUnit.MILLISECONDS);
  }

  /** Looking for an rc file is cheap. A cloud's status calls have quotas. */
  private static boolean pollsAFile(Object request) {
    Object state = captured(captured(captured(request, "executionHandle"), "previousState"), "value");
    return state != null && state.getClass().getName().contains("SharedFileSystem");
  }

  private static boolean isStepOrFlush(String receiver, String timer) {
    boolean gatesTasks = receiver.equals("CallCacheWriteActor") || receiver.equals("JobStoreWriterActor");
    return timer.equals("ExecutionHeartBeatKey") || (timer.equals("ScheduledFlushKey") && gatesTasks);
  }

  private static Object captured(Object holder, String name) {
    if (holder == null) return null;
    for (Field field : holder.getClass().getDeclaredFields()) {
      if (field.getName().startsWith(name)) {
        try {
          field.setAccessible(true);
          return field.get(holder);
        } catch (ReflectiveOperationException | RuntimeException unreadable) {
          return null;
        }
      }
    }
    return null;
  }
}
