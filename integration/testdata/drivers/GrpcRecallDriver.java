// Compiled against grpc-java-5.2.0.
import java.io.IOException;
import java.util.function.Consumer;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.producer.SendReceipt;

/** Adds recall, which rocketmq-client-java 5.0.7 lacks. */
public final class GrpcRecallDriver extends GrpcDriver {
    public static void main(String[] args) throws IOException {
        new GrpcRecallDriver().serve();
    }

    @Override
    Producer produce(String instance, Wire.Config config, Consumer<Wire.Delivery> checked) throws ClientException {
        return new Sender(config, checked) {
            @Override
            Wire.Receipt receipt(SendReceipt sent) {
                Wire.Receipt receipt = super.receipt(sent);
                receipt.recallHandle = sent.getRecallHandle();
                return receipt;
            }

            @Override
            public void recall(String topic, String handle) throws ClientException {
                producer.recallMessage(topic, handle);
            }
        };
    }
}
