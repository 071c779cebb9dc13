package mqseal.activemq;

import java.lang.reflect.Field;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.Arrays;

/** A field that the broker does not publish. */
final class Private {
    private final Field field;

    Private(Class<?> owner, String name) {
        try {
            field = owner.getDeclaredField(name);
        } catch (NoSuchFieldException missing) {
            throw new IllegalStateException("mqseal does not fit this version of ActiveMQ", missing);
        }
        field.setAccessible(true);
    }

    /** The field of this name in an object's class or a superclass, or null if there is none. */
    static Private find(Object of, String name) {
        for (Class<?> owner = of.getClass(); owner != null; owner = owner.getSuperclass()) {
            if (Arrays.stream(owner.getDeclaredFields()).anyMatch(field -> field.getName().equals(name))) {
                return new Private(owner, name);
            }
        }
        return null;
    }

    /** The value of a field of a class that the plugin is not compiled against. */
    static Object read(Object of, String name) {
        Private field = find(of, name);
        return (field == null ? new Private(of.getClass(), name) : field).get(of);
    }

    /** Calls a public method of such a class, whose name and number of arguments are enough to tell it. */
    static Object call(Object of, String name, Object... arguments) throws Exception {
        for (Method method : of.getClass().getMethods()) {
            if (method.getName().equals(name) && method.getParameterCount() == arguments.length) {
                try {
                    method.setAccessible(true);
                    return method.invoke(of, arguments);
                } catch (InvocationTargetException thrown) {
                    throw thrown.getCause() instanceof Exception ? (Exception) thrown.getCause() : thrown;
                }
            }
        }
        throw new IllegalStateException("mqseal does not fit this version of ActiveMQ, which has no " + name);
    }

    Object get(Object of) {
        try {
            return field.get(of);
        } catch (IllegalAccessException impossible) {
            throw new IllegalStateException(impossible);
        }
    }

    void set(Object of, Object value) {
        try {
            field.set(of, value);
        } catch (IllegalAccessException impossible) {
            throw new IllegalStateException(impossible);
        }
    }
}
