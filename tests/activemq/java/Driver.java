import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.List;

/** Reads lines of a method's name and its arguments, between tabs, and answers each with one line. */
public final class Driver {
    private static final List<Class<?>> COMMANDS = List.of(
            Verbs.class, Scenarios.class, Strangers.class, Traffic.class, Oracle.class, Baseline.class, Conformance.class);

    private Driver() {}

    public static void main(String[] none) throws Exception {
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        PrintStream out = new PrintStream(System.out, true, UTF_8);
        for (String line = in.readLine(); line != null; line = in.readLine()) {
            String[] words = line.split("\t", -1);
            StringBuilder answer = new StringBuilder("ok");
            try {
                Object result = find(words[0]).invoke(null, Arrays.copyOfRange(words, 1, words.length, Object[].class));
                for (Object item : result == null ? List.of() : (List<?>) result) {
                    answer.append('\t').append(String.valueOf(item).replaceAll("[\t\r\n]", " "));
                }
            } catch (InvocationTargetException thrown) {
                answer = new StringBuilder(thrown.getCause().toString().replaceAll("[\t\r\n]", " "));
            }
            out.println(answer);
        }
        System.exit(0);
    }

    /** A command of a class that is not in the list is named as {@code Class.method}. */
    private static Method find(String command) throws ClassNotFoundException {
        int dot = command.indexOf('.');
        String name = command.substring(dot + 1);
        List<Class<?>> classes = dot < 0 ? COMMANDS : List.of(Class.forName(command.substring(0, dot)));
        return classes.stream()
                .flatMap(commands -> Arrays.stream(commands.getDeclaredMethods()))
                .filter(method -> method.getName().equals(name))
                .findFirst()
                .orElseThrow();
    }
}
