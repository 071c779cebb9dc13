package mqseal.activemq;

import java.lang.reflect.Field;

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
