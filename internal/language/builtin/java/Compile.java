import com.sun.source.util.JavacTask;
import com.sun.source.util.TaskEvent;
import com.sun.source.util.TaskListener;
import java.io.File;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.lang.model.element.Element;
import javax.lang.model.element.ElementKind;
import javax.lang.model.element.Modifier;
import javax.lang.model.element.TypeElement;
import javax.tools.JavaFileObject;
import javax.tools.SimpleJavaFileObject;
import javax.tools.ToolProvider;

/**
 * javac for a program whose classes may have any names. It takes a folder and then sources and jars,
 * and leaves there the classes, and in main.args the arguments that run them. With no arguments it
 * rehearses, and then reads them from stdin, each ended by NUL.
 */
public class Compile implements TaskListener {
    /** Every program may use the jars in this folder. */
    static final File LIBRARIES = new File("/usr/local/share/sandfleet/java");

    /** Debian's javatuples, which MultiPL-E's Java problems import. */
    static final File TUPLES = new File("/usr/share/java/javatuples.jar");

    static class Source extends SimpleJavaFileObject {
        final String name, text;

        Source(String name, String text) throws Exception {
            super(new URI("file", null, "/" + name, null), Kind.SOURCE);
            this.name = name;
            this.text = text;
        }

        @Override public String getName() { return name; }

        @Override public CharSequence getCharContent(boolean lenient) { return text; }

        @Override public boolean isNameCompatible(String simpleName, Kind kind) {
            return kind == Kind.SOURCE && (!simpleName.endsWith("-info") || name.endsWith(simpleName + ".java"));
        }
    }

    final List<JavaFileObject> sources = new ArrayList<>();
    JavacTask task;
    String mainClass;
    int bestRank;

    public static void main(String[] args) throws Exception {
        if (args.length == 0) {
            String kit = System.getenv("KIT");
            new Compile().run(Path.of(kit, "rehearsed"), List.of(kit.concat("/Rehearsal.java")));
            args = new String(System.in.readAllBytes(), "UTF-8").split("\0");
        }
        Runtime.getRuntime().halt(new Compile().run(Path.of(args[0]), List.of(args).subList(1, args.length)) ? 0 : 1);
    }

    boolean run(Path build, List<String> files) throws Exception {
        List<String> classPath = new ArrayList<>(List.of(build.toString()));
        for (String file : files) {
            if (file.endsWith(".jar")) {
                classPath.add(new File(file).getAbsolutePath());
                continue;
            }
            String text = new String(Files.readAllBytes(Path.of(file)), "UTF-8");
            sources.add(new Source(sources.isEmpty() ? nameFor(text) : file, text));
        }
        for (File jar : LIBRARIES.isDirectory() ? LIBRARIES.listFiles() : new File[0]) {
            classPath.add(jar.getPath());
        }
        if (TUPLES.isFile()) {
            classPath.add(TUPLES.getPath());
        }
        Files.createDirectories(build);
        String path = String.join(":", classPath);
        // Indy string concatenation would cost each run tens of milliseconds.
        List<String> options = List.of("-d", build.toString(), "-cp", path, "-proc:none", "-XDstringConcat=inline");
        task = (JavacTask) ToolProvider.getSystemJavaCompiler().getTask(null, null, null, options, null, sources);
        task.addTaskListener(this);
        return task.call() && writeArguments(build, path);
    }

    /** The name that messages and stack traces show. */
    static String nameFor(String text) {
        Matcher found = Pattern.compile("public\\s+(?:final\\s+)?class\\s+(\\w+)").matcher(text);
        return (found.find() ? found.group(1) : "Main").concat(".java");
    }

    boolean writeArguments(Path build, String classPath) throws IOException {
        if (mainClass == null) {
            System.err.println("error: no class has a method `public static void main(String[] args)`");
            return false;
        }
        String quoted = classPath.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n").replace("\r", "\\r");
        Files.writeString(build.resolve("main.args"), String.join("", "-cp \"", quoted, "\" ", mainClass, "\n"));
        return true;
    }

    @Override public void finished(TaskEvent event) {
        if (event.getKind() == TaskEvent.Kind.ANALYZE && event.getTypeElement() != null) {
            consider(event.getTypeElement(), event.getSourceFile().toUri().equals(sources.get(0).toUri()));
        }
    }

    /** Prefers a static main, then one in the code itself, then a class called Main, then a public one. */
    void consider(TypeElement type, boolean inCode) {
        for (Element member : type.getEnclosedElements()) {
            if (member instanceof TypeElement) {
                consider((TypeElement) member, inCode);
            } else if (member.getKind() == ElementKind.METHOD && member.getSimpleName().contentEquals("main")) {
                boolean usual = member.getModifiers().contains(Modifier.STATIC) && member.toString().matches("main\\(java.lang.String(\\[]|\\.\\.\\.)\\)");
                int rank = 1 + (usual ? 8 : 0) + (inCode ? 4 : 0) + (type.getSimpleName().contentEquals("Main") ? 2 : 0)
                        + (type.getModifiers().contains(Modifier.PUBLIC) ? 1 : 0);
                if (rank > bestRank) {
                    bestRank = rank;
                    mainClass = task.getElements().getBinaryName(type).toString();
                }
            }
        }
    }
}
