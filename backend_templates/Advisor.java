import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Asking launcher, over the socket that is our standard input. Many threads may wait for answers at once.
 *
 * A message is its number, its length and its text. A question's words are parted by NUL, and a refusal starts with !.
 */
final class Advisor {
  static final boolean IS_THERE = Boolean.getBoolean("launcher.advisor");

  private static final DataOutputStream QUESTIONS =
      new DataOutputStream(new BufferedOutputStream(new FileOutputStream(FileDescriptor.in)));
  private static final Map<Integer, CompletableFuture<String>> UNANSWERED = new ConcurrentHashMap<>();
  private static int asked = 0;

  static String ask(List<String> words) throws IOException {
    CompletableFuture<String> answer = new CompletableFuture<>();
    byte[] text = String.join("\0", words).getBytes(StandardCharsets.UTF_8);
    synchronized (QUESTIONS) {
      if (asked++ == 0) {
        Thread listener = new Thread(Advisor::listen, "launcher-advisor");
        listener.setDaemon(true);
        listener.start();
      }
      UNANSWERED.put(asked, answer);
      QUESTIONS.writeInt(asked);
      QUESTIONS.writeInt(text.length);
      QUESTIONS.write(text);
      QUESTIONS.flush();
    }
    if (answer.join().startsWith("!")) throw new IOException(answer.join().substring(1));
    return answer.join();
  }

  private static void listen() {
    DataInputStream answers = new DataInputStream(new BufferedInputStream(new FileInputStream(FileDescriptor.in)));
    try {
      while (true) {
        CompletableFuture<String> answer = UNANSWERED.remove(answers.readInt());
        answer.complete(new String(answers.readNBytes(answers.readInt()), StandardCharsets.UTF_8));
      }
    } catch (IOException gone) {
      UNANSWERED.values().forEach(answer -> answer.complete("!launcher is gone."));
    }
  }
}
