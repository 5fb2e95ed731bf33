import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The JSON lines between the rig and a driver. The rig's Go types have the same field names. */
final class Wire {
    private Wire() {}

    enum Op { PRODUCE, CONSUME, SEND, RECALL, CLOSE }

    enum Mode { SYNC, ASYNC, ONE_WAY, BATCH, ORDERED, COMMIT, ROLLBACK, UNDECIDED }

    /** The user property that tells a producer's check-back how to decide. */
    static final String ON_CHECK = "onCheck";

    static final class Request {
        long seq;
        Op op;
        String client;
        Config config;
        Mode mode;
        List<Message> messages;
        String topic;
        String handle;
    }

    static final class Config {
        String nameServer;
        String addressURL;
        String namespace;
        String group;
        String accessKey;
        String secretKey;
        boolean transactional;
        boolean ownTimeout;
        String topic;
        boolean orderly;
        boolean pull;
        boolean simple;
        boolean broadcast;
        String filter;
        boolean sql;
        boolean reject;
        int maxRetries;
    }

    static class Message {
        String topic;
        String tag;
        String key;
        Map<String, String> properties = new HashMap<>();
        String body;
        long deliverAt;
        int level;
        String shardingKey;

        byte[] bytes() {
            return Base64.getDecoder().decode(body);
        }

        void setBytes(byte[] bytes) {
            body = Base64.getEncoder().encodeToString(bytes);
        }
    }

    static final class Receipt {
        String id;
        String offsetId;
        String broker;
        int queue;
        long queueOffset;
        String recallHandle;
        String executedId;
        long began;
        long ended;
    }

    static final class Delivery extends Message {
        String id;
        String offsetId;
        String storeHost;
        int retries;
        long born;
        long at = System.currentTimeMillis();
    }

    /** The answer to request seq, or, with no seq, something that happened to a client. */
    static final class Event {
        long seq;
        String error;
        Receipt receipt;
        String client;
        Delivery delivery;
    }
}
