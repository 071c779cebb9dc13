package mqseal.activemq;

import org.apache.activemq.broker.Broker;
import org.apache.activemq.broker.BrokerPlugin;

/**
 * Keeps covered destinations encrypted in the broker's stores. List it first among the plugins.
 *
 * <p>No class here names a JMS type, so that one jar serves brokers of either JMS package.
 */
public final class MqsealPlugin implements BrokerPlugin {
    private String policy = "/etc/mqseal/policy.toml";
    private boolean uninstall;

    /** Makes the bean. */
    public MqsealPlugin() {}

    /** Sets the policy file. */
    public void setPolicy(String policy) {
        this.policy = policy;
    }

    /** Gives durable subscriptions their own selectors back, so that the bean can be removed. */
    public void setUninstall(boolean uninstall) {
        this.uninstall = uninstall;
    }

    @Override
    public Broker installPlugin(Broker broker) throws Exception {
        return new SealingBroker(broker, new Core(policy), uninstall);
    }
}
