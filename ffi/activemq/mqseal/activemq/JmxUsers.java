package mqseal.activemq;

import java.lang.reflect.Proxy;
import java.security.AccessController;
import java.security.Principal;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.stream.Collectors;
import javax.management.StandardMBean;
import javax.security.auth.Subject;
import org.apache.activemq.broker.jmx.AsyncAnnotatedMBean;

/** Who is calling an MBean. */
final class JmxUsers {
    private final Private executor = new Private(AsyncAnnotatedMBean.class, "executor");
    private final ThreadLocal<String> handedOver = new ThreadLocal<>();

    /** Whom the connector authenticated, or an empty text. */
    String current() {
        if (handedOver.get() != null) {
            return handedOver.get();
        }
        Subject subject = subject();
        return subject == null ? "" : subject.getPrincipals().stream()
                .filter(principal -> !principal.getClass().getSimpleName().matches(".*(Group|Role)Principal"))
                .map(Principal::getName)
                .distinct()
                .collect(Collectors.joining(" "));
    }

    /** Under {@code mbeanInvocationTimeout} an operation runs on a thread that does not know its caller. */
    void follow(StandardMBean bean) {
        if (!(bean instanceof AsyncAnnotatedMBean)) {
            return;
        }
        ExecutorService own = (ExecutorService) executor.get(bean);
        Class<?>[] type = {ExecutorService.class};
        executor.set(bean, Proxy.newProxyInstance(getClass().getClassLoader(), type, (proxy, method, arguments) -> {
            boolean isCall = method.getName().equals("submit") && arguments[0] instanceof Callable;
            return isCall ? own.submit(as(current(), (Callable<?>) arguments[0])) : method.invoke(own, arguments);
        }));
    }

    private Callable<Object> as(String user, Callable<?> operation) {
        return () -> {
            handedOver.set(user);
            try {
                return operation.call();
            } finally {
                handedOver.remove();
            }
        };
    }

    private static Subject subject() {
        try {
            return (Subject) Subject.class.getMethod("current").invoke(null);
        } catch (ReflectiveOperationException beforeJava18) {
            return Subject.getSubject(AccessController.getContext());
        }
    }
}
