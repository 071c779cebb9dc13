package mqseal.activemq;

import java.util.List;
import javax.management.openmbean.CompositeData;
import javax.management.openmbean.TabularData;
import org.apache.activemq.broker.jmx.TopicView;
import org.apache.activemq.broker.region.Topic;

/** A topic's MBean. */
final class JmxTopic extends TopicView {
    private final Jmx jmx;

    JmxTopic(Jmx jmx, Topic topic) {
        super(jmx.regions, topic);
        this.jmx = jmx;
    }

    @Override
    public CompositeData[] browse(String selector) {
        return Jmx.unchecked(() -> JmxBrowser.view(jmx, destination, selector).browse(selector));
    }

    @Override
    public TabularData browseAsTable(String selector) {
        return Jmx.unchecked(() -> JmxBrowser.view(jmx, destination, selector).browseAsTable(selector));
    }

    @Override
    public List<Object> browseMessages(String selector) {
        return Jmx.unchecked(() -> JmxBrowser.view(jmx, destination, selector).browseMessages(selector));
    }
}
