import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.Arrays;
import java.util.Set;
import java.util.stream.Collectors;

/**
 * Admits only launcher's connections to a Cromwell server, and closes any other before a byte of it is read.
 *
 * launcher binds its sockets before it starts Java, and names their ports. Java inherits those sockets, so nobody else
 * can get one of the ports for as long as it lives. Corrections puts `accept` into Akka's listener.
 */
public final class Gate {
  private static final Set<InetSocketAddress> EXPECTED = Arrays.stream(System.getProperty("launcher.ports").split(","))
      .map(port -> new InetSocketAddress("127.0.0.1", Integer.parseInt(port)))
      .collect(Collectors.toSet());

  public static SocketChannel accept(ServerSocketChannel listener) throws IOException {
    while (true) {
      SocketChannel caller = listener.accept();
      if (caller == null || EXPECTED.contains(caller.socket().getRemoteSocketAddress())) return caller;
      caller.close();
    }
  }
}
