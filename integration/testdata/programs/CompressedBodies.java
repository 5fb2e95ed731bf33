import java.nio.charset.StandardCharsets;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.common.message.Message;

/** Sends a delayed message of 3 MiB in each compression that Apache's client has, and prints its key and its id. */
public class CompressedBodies {
    public static void main(String[] args) {
        int status = 0;
        try {
            DefaultMQProducer producer = new DefaultMQProducer("GID_compressed");
            producer.setNamesrvAddr(args[0]);
            producer.setSendMsgTimeout(60_000);
            producer.start();
            WarmUp.with(() -> {
                try {
                    producer.send(new Message("warm-up", new byte[1]));
                } catch (Exception e) {
                    throw new IllegalStateException(e);
                }
            });
            for (CompressionType type : CompressionType.values()) {
                byte[] body = "\u53d6\u6d88\u8ba2\u5355 17\n".repeat(3 << 16).getBytes(StandardCharsets.UTF_8);
                Message message = new Message("orders", "unpaid", type.name(), body);
                message.setDelayTimeSec(3600);
                producer.setCompressType(type);
                System.out.println(type.name() + " " + producer.send(message).getMsgId());
            }
        } catch (Throwable thrown) {
            thrown.printStackTrace();
            status = 1;
        }
        Runtime.getRuntime().halt(status);
    }
}
