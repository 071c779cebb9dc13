package mqseal.activemq;

import org.apache.activemq.broker.Broker;

/** What an administrator does over JMX. */
final class Management {
    private Management() {}

    /** Called before the broker has made any destination. */
    static void install(Core core, Broker next) {}
}
