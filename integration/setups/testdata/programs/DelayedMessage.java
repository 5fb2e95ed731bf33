import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Predicate;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageClientExt;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageRequestMode;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/**
 * Sends a delayed message in each way, and prints all that an application can see of it, as
 * "way/stage/what=value". Names, ids and times are replaced, so that two runs can be compared.
 */
public class DelayedMessage {
    static final long DELAY_MS = 9000;
    static final int DELAY_LEVEL = 5;
    static final String RUN = "Run" + System.nanoTime();
    static final String TOPIC = "orders" + RUN;
    static final String FORWARDED = "forwarded" + RUN;
    static final String GROUP = "GID_pull" + RUN;
    static final String POP_GROUP = "GID_pop" + RUN;
    static final String DEAD_LETTERS = "%DLQ%" + GROUP;

    static final AtomicInteger instances = new AtomicInteger();
    static final List<MessageExt> pulled = new CopyOnWriteArrayList<>();
    static final List<MessageExt> popped = new CopyOnWriteArrayList<>();
    static final List<MessageExt> others = new CopyOnWriteArrayList<>();
    static final List<String> traces = new CopyOnWriteArrayList<>();
    static final Map<String, String> seen = new ConcurrentHashMap<>();

    static String nameServer;
    static DefaultMQProducer producer;
    static boolean version5;

    public static void main(String[] args) {
        int status = 0;
        try {
            nameServer = args[0];
            prepare();
            List<Future<Void>> runs = new ArrayList<>();
            for (String way : version5 ? List.of("level", "seconds", "millis", "instant") : List.of("level")) {
                runs.add(Executors.newSingleThreadExecutor().submit(new Life(way)));
            }
            for (Future<Void> run : runs) {
                run.get();
            }
            new TreeMap<>(seen).forEach((what, value) -> System.out.println(what + "=" + value));
        } catch (Throwable thrown) {
            thrown.printStackTrace();
            status = 1;
        }
        Runtime.getRuntime().halt(status);
    }

    static void prepare() throws Exception {
        DefaultMQAdminExt admin = configured(new DefaultMQAdminExt(30_000));
        admin.start();
        String broker = await("the broker", () ->
            admin.examineBrokerClusterInfo().getBrokerAddrTable().get("broker-a").selectBrokerAddr());
        for (String topic : List.of(TOPIC, FORWARDED, DEAD_LETTERS, "%RETRY%" + GROUP)) {
            await("the route of " + topic, () -> {
                admin.createAndUpdateTopicConfig(broker, new TopicConfig(topic, 1, 1, 6));
                return admin.examineTopicRouteInfo(topic);
            });
        }
        version5 = admin.getBrokerConfig(broker).containsKey("timerWheelEnable");

        producer = configured(new DefaultMQProducer("GID_producer" + RUN, true, null));
        producer.setSendMsgTimeout(15_000);
        producer.start();

        DefaultMQPushConsumer failing = new DefaultMQPushConsumer(GROUP, true, null);
        failing.setMaxReconsumeTimes(1);
        listen(failing, List.of(TOPIC), message -> {
            pulled.add(message);
            return false;
        });
        listen(new DefaultMQPushConsumer("GID_others" + RUN), List.of(FORWARDED, DEAD_LETTERS), others::add);
        listen(new DefaultMQPushConsumer("GID_traces" + RUN), List.of("RMQ_SYS_TRACE_TOPIC"),
            message -> traces.addAll(List.of(text(message).split("\2"))));
        if (version5) {
            admin.setMessageRequestMode(broker, TOPIC, POP_GROUP, MessageRequestMode.POP, 1, 30_000);
            DefaultMQPushConsumer popping = new DefaultMQPushConsumer(POP_GROUP);
            popping.setClientRebalance(false);
            listen(popping, List.of(TOPIC), message -> popped.add(message) && message.getReconsumeTimes() > 0);
        }
    }

    /** The life of one message. */
    static class Life implements Callable<Void> {
        final String way;
        long due;
        SendResult receipt;

        Life(String way) {
            this.way = way;
        }

        public Void call() throws Exception {
            due = System.currentTimeMillis() + DELAY_MS;
            send("a twin, with which it may share a batch", "twin");
            receipt = send(way, way + "-1  " + way + "\tand\u3000more");
            noteReceipt();
            lookUp("held");

            MessageExt first = awaitMessage(pulled, m -> m.getReconsumeTimes() == 0);
            note("delivered", first);
            lookUp("afterwards");
            note("afterwards", "by its new offset id", find(((MessageClientExt) first).getOffsetMsgId()));
            note("retry", awaitMessage(pulled, m -> m.getReconsumeTimes() == 1));
            note("dead letter", awaitMessage(others, m -> DEAD_LETTERS.equals(m.getTopic())
                || m.getProperty("RETRY_TOPIC") != null));
            if (version5) {
                note("popped", awaitMessage(popped, m -> m.getReconsumeTimes() == 0));
                note("popped again", awaitMessage(popped, m -> m.getReconsumeTimes() == 1));
            }
            noteTraces();
            forward(first);
            return null;
        }

        SendResult send(String body, String keys) throws Exception {
            Message message = new Message(TOPIC, "tag", keys, 7, body.getBytes(StandardCharsets.UTF_8), true);
            message.putUserProperty("price", "12.50");
            switch (way) {
                case "level":
                    message.setDelayTimeLevel(DELAY_LEVEL);
                    break;
                case "seconds":
                    message.setDelayTimeSec(DELAY_MS / 1000);
                    break;
                case "millis":
                    message.setDelayTimeMs(DELAY_MS);
                    break;
                default:
                    message.setDeliverTimeMs(due);
            }
            return producer.send(message);
        }

        void noteReceipt() {
            note("receipt", "status", receipt.getSendStatus());
            note("receipt", "queue", receipt.getMessageQueue());
            note("receipt", "has a queue offset", receipt.getQueueOffset() >= 0);
            note("receipt", "length of the offset id", receipt.getOffsetMsgId().length());
            note("receipt", "transaction id", receipt.getTransactionId());
            note("receipt", "region", receipt.getRegionId());
            note("receipt", "trace on", receipt.isTraceOn());
            note("receipt", "has a recall handle", receipt.getRecallHandle() != null);
        }

        void lookUp(String stage) throws Exception {
            note(stage, "by the receipt's offset id", find(receipt.getOffsetMsgId()));
            note(stage, "by its id", find(receipt.getMsgId()));
            note(stage, "by its first key", count(way + "-1"));
            note(stage, "by its key with white space", count(way + "\tand\u3000more"));
            note(stage, "by a part of that key", count(way));
        }

        String find(String id) throws Exception {
            try {
                MessageExt m = producer.viewMessage(TOPIC, id);
                return m == null ? "not found" : m.getTopic() + " " + text(m).equals(way) + " " + delays(m);
            } catch (MQClientException | MQBrokerException none) {
                return "not found";
            }
        }

        int count(String key) throws Exception {
            try {
                return producer.queryMessage(TOPIC, key, 32, 0, Long.MAX_VALUE).getMessageList().size();
            } catch (MQClientException none) {
                return 0;
            }
        }

        void noteTraces() throws Exception {
            // This client traces the consumption only of a message with a region, which 4.x does not store.
            for (String kind : version5 ? List.of("Pub", "SubBefore", "SubAfter") : List.of("Pub")) {
                String[] fields = await("the trace " + kind, () -> traces.stream()
                    .filter(t -> t.startsWith(kind + "\1") && t.contains(receipt.getMsgId()))
                    .findFirst().orElse(null)).split("\1");
                // The rest are times, addresses and ids of requests.
                Map<String, List<Integer>> stable = Map.of(
                    "Pub", List.of(2, 3, 4, 5, 6, 7, 9, 11, 13), "SubBefore", List.of(2, 3, 5, 7), "SubAfter", List.of(2, 4, 5));
                note("trace", kind, stable.get(kind).stream().map(i -> fields[i]).reduce((a, b) -> a + "," + b).get());
            }
        }

        void forward(MessageExt consumed) throws Exception {
            Message again = new Message(FORWARDED, consumed.getBody());
            again.getProperties().putAll(consumed.getProperties());
            long start = System.currentTimeMillis();
            producer.send(again);
            MessageExt got = awaitMessage(others, m -> FORWARDED.equals(m.getTopic()));
            note("sent again", "is delayed again", got.getStoreTimestamp() - start >= DELAY_MS);
            note("sent again", "delays", delays(got));
        }

        MessageExt awaitMessage(List<MessageExt> inbox, Predicate<MessageExt> wanted) throws Exception {
            return await("a message sent by " + way, () ->
                inbox.stream().filter(m -> text(m).equals(way)).filter(wanted).findFirst().orElse(null));
        }

        String delays(MessageExt m) {
            return List.of(m.getDelayTimeLevel(), m.getDelayTimeSec(), m.getDelayTimeMs(), m.getDeliverTimeMs()).toString();
        }

        void note(String stage, MessageExt m) {
            note(stage, "fields", List.of(m.getTopic(), m.getMsgId(), m.getQueueId(), m.getFlag(), m.getSysFlag(),
                m.getReconsumeTimes(), m.getBodyCRC(), m.getPreparedTransactionOffset(), m.getBrokerName() + ""));
            note(stage, "was born before the delay", m.getStoreTimestamp() >= due && m.getBornTimestamp() < due - 1000);
            note(stage, "delays", delays(m));
            for (String name : new TreeSet<>(m.getProperties().keySet())) {
                boolean varies = List.of("MAX_OFFSET", "POP_CK", "ORIGIN_MESSAGE_ID", "TMINUS_ID").contains(name);
                note(stage, name, varies ? "<any>" : m.getProperty(name));
            }
        }

        void note(String stage, String what, Object value) {
            seen.put(way + "/" + stage + "/" + what, String.valueOf(value)
                .replace(RUN, "").replace(receipt.getMsgId(), "<id>").replaceAll("[^ -~]", "?")
                .replace(what.equals("delays") || what.startsWith("by ") || what.equals("TIMER_DELIVER_MS") ? "" + due : RUN, "<due>")
                .replaceAll("\\d{13}", "<time>"));
        }
    }

    static <C extends ClientConfig> C configured(C client) {
        // Without an address the library asks a built-in outside host for one.
        client.setNamesrvAddr(nameServer);
        client.setInstanceName("instance-" + instances.incrementAndGet());
        client.setMqClientApiTimeout(15_000);
        return client;
    }

    static void listen(DefaultMQPushConsumer consumer, List<String> topics, Predicate<MessageExt> succeeds) throws Exception {
        for (String topic : topics) {
            consumer.subscribe(topic, "*");
        }
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        configured(consumer).registerMessageListener((MessageListenerConcurrently) (messages, context) ->
            succeeds.test(messages.get(0)) ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS : ConsumeConcurrentlyStatus.RECONSUME_LATER);
        consumer.start();
    }

    /** Tries until there is a result. */
    static <T> T await(String what, Callable<T> attempt) throws InterruptedException {
        Exception last = null;
        for (long deadline = System.nanoTime() + 60_000_000_000L; System.nanoTime() < deadline; Thread.sleep(100)) {
            try {
                T result = attempt.call();
                if (result != null) {
                    return result;
                }
            } catch (Exception thrown) {
                last = thrown;
            }
        }
        throw new IllegalStateException("no sign of " + what + " after 60 s", last);
    }

    static String text(Message message) {
        return new String(message.getBody(), StandardCharsets.UTF_8);
    }
}
