package mqseal.activemq;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Collectors;
import mqseal.activemq.Protocol.Field;
import mqseal.activemq.Protocol.Op;
import mqseal.activemq.Protocol.Status;
import org.apache.activemq.advisory.AdvisorySupport;
import org.apache.activemq.broker.Broker;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.broker.TransportConnection;
import org.apache.activemq.broker.TransportConnectionStateRegister;
import org.apache.activemq.broker.region.Destination;
import org.apache.activemq.broker.region.DestinationFilter;
import org.apache.activemq.broker.region.Queue;
import org.apache.activemq.broker.region.RegionBroker;
import org.apache.activemq.broker.scheduler.Job;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.Message;
import org.apache.activemq.command.MessageId;
import org.apache.activemq.command.TransactionId;
import org.apache.activemq.openwire.OpenWireFormat;
import org.apache.activemq.util.BrokerSupport;
import org.apache.activemq.util.ByteSequence;

/** Serves the {@code mqseal} command's requests, one at a time, on a thread of its own. */
final class Commands {
    private static final long IDLE_MILLISECONDS = 100;
    private static final long STOP_MILLISECONDS = 2000;
    private static final long TRANSACTION_MILLISECONDS = 5000;

    private final Core core;
    private final RegionBroker regions;
    private final Identity broker;
    private final Thread thread = new Thread(this::serve, "mqseal commands");
    private volatile boolean stopped;

    /** The scheduler's jobs, as they were when the destinations were last listed. */
    private Map<ActiveMQDestination, Tally> scheduled = Map.of();

    Commands(Core core, RegionBroker regions) {
        this.core = core;
        this.regions = regions;
        broker = Identity.ofBroker(core);
        thread.setDaemon(true);
    }

    /** The queue or topic itself, without what wraps it, or null. */
    static Destination find(RegionBroker regions, ActiveMQDestination name) {
        Destination destination = regions.getDestinationMap(name).get(name);
        while (destination instanceof DestinationFilter) {
            destination = ((DestinationFilter) destination).getNext();
        }
        return destination;
    }

    void start() {
        thread.start();
    }

    /** The thread is never interrupted, which would close the store's files. */
    void stop() {
        stopped = true;
        try {
            thread.join(STOP_MILLISECONDS);
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
    }

    /** Says what became of a message. It throws if the command has gone, which ends the work. */
    void tell(String id, String outcome, String cause) {
        answer(new Request().text(Field.MESSAGE_ID, id).text(Field.OUTCOME, outcome).text(Field.CAUSE, cause));
    }

    void checkRunning() {
        if (stopped) {
            throw new IllegalStateException("the broker is stopping");
        }
    }

    private void serve() {
        String logged = null;
        while (!stopped) {
            try {
                Request request = new Request().text(Field.BROKER_NAME, regions.getBrokerName());
                Reply asked = perform(Op.NEXT_COMMAND, request).orThrow();
                if (asked.status == Status.DONE) {
                    run(asked);
                    continue;
                }
            } catch (RuntimeException | Error failure) {
                if (!failure.toString().equals(logged)) {
                    logged = failure.toString();
                    BrokerLog.LOG.warn("mqseal: the mqseal command cannot reach this broker: {}", logged);
                }
            }
            LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(IDLE_MILLISECONDS));
        }
        perform(Op.STOP_COMMANDS, new Request());
    }

    private void run(Reply asked) {
        String failure = null;
        try {
            dispatch(asked);
        } catch (Exception | Error thrown) {
            // Another exception's text may quote a message. An answer with no cause would pass for a whole one.
            boolean hasCause = thrown instanceof IllegalStateException && thrown.getMessage() != null;
            failure = hasCause ? thrown.getMessage() : "the broker threw " + thrown.getClass().getName();
        }
        perform(Op.ANSWER, new Request().text(Field.OUTCOME, "end").text(Field.CAUSE, failure));
    }

    private void dispatch(Reply asked) throws Exception {
        String command = asked.text(Field.COMMAND);
        Identity who = new Identity(core, asked.text(Field.USER));
        if (command.equals("destinations")) {
            listDestinations();
            return;
        } else if (command.equals("free")) {
            new Resealing(this, regions.getBrokerService(), who).freeJournals(destinations());
            return;
        } else if (command.equals("in doubt")) {
            listUnfinishedTransactions();
            return;
        } else if (command.equals("hello")) {
            return;
        }
        ActiveMQDestination name = ActiveMQDestination.createDestination(asked.text(Field.DESTINATION), ActiveMQDestination.QUEUE_TYPE);
        Destination destination = find(regions, name);
        if (command.equals("browse")) {
            browse(name, destination);
        } else if (destination != null && command.equals("reseal")) {
            new Resealing(this, regions.getBrokerService(), who).reseal(destination);
        } else if (destination instanceof Queue) {
            Set<String> ids = asked.all(Field.MESSAGE_ID).stream().map(Reply::text).collect(Collectors.toSet());
            new Retrying(this, regions, who, command).release((Queue) destination, ids);
        }
    }

    private List<Destination> destinations() throws Exception {
        List<Destination> all = new ArrayList<>();
        for (ActiveMQDestination name : regions.getDestinations()) {
            Destination destination = find(regions, name);
            if (destination != null && !AdvisorySupport.isAdvisoryTopic(name)) {
                all.add(destination);
            }
        }
        return all;
    }

    private void listDestinations() throws Exception {
        scheduled = new HashMap<>();
        BrokerService service = regions.getBrokerService();
        if (service.isSchedulerSupport()) {
            OpenWireFormat format = new OpenWireFormat(service.getStoreOpenWireVersion());
            for (Job job : service.getJobSchedulerStore().getJobScheduler("JMS").getAllJobs()) {
                Message message = (Message) format.unmarshal(new ByteSequence(job.getPayload()));
                scheduled.computeIfAbsent(message.getDestination(), it -> new Tally()).add(message);
            }
        }
        Set<ActiveMQDestination> names = new HashSet<>(scheduled.keySet());
        destinations().forEach(destination -> names.add(destination.getActiveMQDestination()));
        names.forEach(name -> answer(new Request().destination(Field.DESTINATION, name)));
    }

    /** Those that are prepared, and those that are open now and do not end soon. Their messages cannot be seen. */
    private void listUnfinishedTransactions() throws Exception {
        long began = System.currentTimeMillis();
        Set<TransactionId> open = new HashSet<>();
        do {
            LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(IDLE_MILLISECONDS));
            open.clear();
            for (Object client : regions.getClients()) {
                if (client instanceof TransportConnection) {
                    Object register = Private.read(client, "connectionStateRegister");
                    ((TransportConnectionStateRegister) register).listConnectionStates().stream()
                            .flatMap(state -> state.getTransactionStates().stream())
                            .filter(transaction -> transaction.getCreatedAt() <= began)
                            .forEach(transaction -> open.add(transaction.getId()));
                }
            }
        } while (!open.isEmpty() && !stopped && System.currentTimeMillis() - began < TRANSACTION_MILLISECONDS);
        Broker outermost = regions.getBrokerService().getBroker();
        open.addAll(List.of(outermost.getPreparedTransactions(BrokerSupport.getConnectionContext(outermost))));
        open.forEach(id -> tell(id.toString(), "unfinished", null));
    }

    /** A copy in memory is what a consumer would get, so one that is not as the store's stands in for that. */
    private void browse(ActiveMQDestination name, Destination destination) throws Exception {
        Memory memory = destination == null ? null : Memory.of(destination);
        Map<MessageId, List<Message>> held = new HashMap<>();
        if (destination != null) {
            memory.messages().forEach(copy -> held.computeIfAbsent(copy.getMessageId(), id -> new ArrayList<>()).add(copy));
            Store.of(destination).forEach(stored -> {
                List<Message> copies = Objects.requireNonNullElse(held.remove(stored.getMessageId()), List.of());
                show(copies.stream().filter(copy -> !Tally.key(copy).equals(Tally.key(stored))).findAny().orElse(stored));
            });
        }
        for (List<Message> copies : held.values()) {
            show(copies.get(0));
        }
        for (Tally tally : new Tally[] {scheduled.get(name), memory == null ? null : memory.inTempStore()}) {
            if (tally != null) {
                tally.forEach(header -> answer(new Request().text(Field.MESSAGE_ID, "").bytes(Field.ENVELOPE, header)));
            }
        }
    }

    private void show(Message message) throws IOException {
        Request line = new Request().text(Field.MESSAGE_ID, message.getMessageId().toString()).bytes(Field.ENVELOPE, Tally.header(message));
        if (!Messages.looksSealed(message)) {
            line.destination(Field.SOURCE, message.getOriginalDestination());
        }
        if (Retrying.isQuarantined(message)) {
            line.destination(Field.DESTINATION, message.getOriginalDestination()).text(Field.TIME, Long.toString(message.getBrokerInTime()));
            for (String property : Retrying.RECORD) {
                Object value = message.getProperty(property);
                if (value != null) {
                    line.text(Field.RECORD_NAME, property).text(Field.RECORD_VALUE, value.toString());
                }
            }
        }
        answer(line);
    }

    private void answer(Request line) {
        checkRunning();
        perform(Op.ANSWER, line).orThrow();
    }

    private Reply perform(Op op, Request request) {
        return broker.session(Session.Verb.BROWSE, new ActiveMQQueue("commands")).perform(op, request);
    }
}
