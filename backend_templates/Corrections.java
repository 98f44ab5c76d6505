import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Collections;
import java.util.Map;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import scala.tools.asm.ClassReader;
import scala.tools.asm.ClassWriter;
import scala.tools.asm.Opcodes;
import scala.tools.asm.tree.AbstractInsnNode;
import scala.tools.asm.tree.ClassNode;
import scala.tools.asm.tree.MethodInsnNode;
import scala.tools.asm.tree.MethodNode;

/**
 * Three corrections to Cromwell. `main JAR FOLDER` writes copies of the classes concerned, which call the methods here.
 *
 * An Int that needs more than 32 bits is an error, where Cromwell wraps around or stops at the limit. `{}` in the
 * inputs is an empty Map, where Cromwell takes only an object with members. And a server accepts through the Gate.
 */
public final class Corrections {
  private static final Map<Integer, String[]> IN_PLACE_OF = Map.of(
      Opcodes.IADD, new String[] {"add", "(II)I"},
      Opcodes.ISUB, new String[] {"subtract", "(II)I"},
      Opcodes.IMUL, new String[] {"multiply", "(II)I"},
      Opcodes.INEG, new String[] {"negate", "(I)I"},
      Opcodes.D2I, new String[] {"whole", "(D)I"},
      Opcodes.L2I, new String[] {"whole", "(J)I"});

  public static int add(int a, int b) { return fitting((long) a + b, a, " + ", b); }
  public static int subtract(int a, int b) { return fitting((long) a - b, a, " - ", b); }
  public static int multiply(int a, int b) { return fitting((long) a * b, a, " * ", b); }
  public static int negate(int a) { return subtract(0, a); }
  public static int whole(double number) { return whole((long) number); }

  public static int whole(long number) {
    if (number == (int) number) return (int) number;
    throw new ArithmeticException("Cromwell's Int cannot hold " + number + ", a rounded Float");
  }

  public static boolean always(Object members) { return true; }

  private static int fitting(long result, int a, String sign, int b) {
    if (result == (int) result) return (int) result;
    throw new ArithmeticException("Cromwell's Int cannot hold " + result + ", the result of " + a + sign + b);
  }

  public static void main(String[] arguments) throws IOException {
    try (ZipFile jar = new ZipFile(arguments[0])) {
      for (ZipEntry entry : Collections.list(jar.entries())) {
        if (!entry.getName().matches("(wom/values/|wom/types/WomMapType|wdl/.*/expression(/values)?/|akka/io/TcpListener)[^/]*\\.class")) continue;
        ClassNode node = new ClassNode();
        new ClassReader(jar.getInputStream(entry)).accept(node, 0);
        if (node.methods.stream().mapToInt(Corrections::replaceIn).sum() == 0) continue;
        ClassWriter writer = new ClassWriter(0);
        node.accept(writer);
        Path copy = Paths.get(arguments[1], entry.getName());
        Files.createDirectories(copy.getParent());
        Files.write(copy, writer.toByteArray());
      }
    }
  }

  private static int replaceIn(MethodNode method) {
    int replaced = 0;
    for (AbstractInsnNode step : method.instructions.toArray()) {
      String[] ours = isCall(step.getNext(), "wom/values/WomInteger", "<init>") ? IN_PLACE_OF.get(step.getOpcode()) : null;
      if (isCall(step, "scala/collection/immutable/Map", "nonEmpty") && isCall(step.getPrevious(), "spray/json/JsObject", "fields")) {
        ours = new String[] {"always", "(Ljava/lang/Object;)Z"};
      }
      String owner = "Corrections";
      if (isCall(step, "java/nio/channels/ServerSocketChannel", "accept")) {
        owner = "Gate";
        ours = new String[] {"accept", "(Ljava/nio/channels/ServerSocketChannel;)Ljava/nio/channels/SocketChannel;"};
      }
      if (ours != null) {
        method.instructions.set(step, new MethodInsnNode(Opcodes.INVOKESTATIC, owner, ours[0], ours[1], false));
        replaced++;
      }
    }
    return replaced;
  }

  private static boolean isCall(AbstractInsnNode step, String owner, String name) {
    while (step != null && step.getOpcode() < 0) step = step.getNext();
    return step instanceof MethodInsnNode && ((MethodInsnNode) step).owner.equals(owner) && ((MethodInsnNode) step).name.equals(name);
  }
}
