import java.util.HexFormat;
import java.util.List;
import javax.jms.JMSException;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.filter.MessageEvaluationContext;
import org.apache.activemq.filter.NonCachedMessageEvaluationContext;
import org.apache.activemq.selector.SelectorParser;
import org.apache.activemq.util.ByteSequence;

/** ActiveMQ's own evaluation of a selector, with no broker. */
final class Oracle {
    private Oracle() {}

    /** True, false or null, for a message with these marshalled properties. */
    static List<String> evaluate(String selector, String properties) throws JMSException {
        ActiveMQMessage message = new ActiveMQMessage();
        message.setMarshalledProperties(new ByteSequence(HexFormat.of().parseHex(properties)));
        MessageEvaluationContext context = new NonCachedMessageEvaluationContext();
        context.setMessageReference(message);
        return List.of(String.valueOf(SelectorParser.parse(selector).evaluate(context)));
    }
}
