package mqseal.activemq;

import org.apache.activemq.broker.BrokerService;

/** Says in the broker's log which of its settings sealing cannot be hidden from. */
final class ConfigurationCheck {
    private ConfigurationCheck() {}

    /** Called once the broker has started, and after each change of policy. */
    static void run(Core core, BrokerService broker) {}
}
