import com.google.gson.Gson;
import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.Consumer;

/**
 * Hosts any number of clients of one library, taking requests on standard input and reporting on
 * standard output. It exits when its input ends.
 */
abstract class Driver {
    /** A running producer or consumer. */
    interface Client {
        void close();
    }

    interface Producer extends Client {
        Wire.Receipt send(Wire.Mode mode, List<Wire.Message> messages) throws Exception;

        default void recall(String topic, String handle) throws Exception {
            throw new UnsupportedOperationException("this library cannot recall");
        }
    }

    private final Gson gson = new Gson();
    private final PrintStream out =
            new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);
    private final Map<String, Client> clients = new ConcurrentHashMap<>();

    /** Starts a producer, which passes the transactions that it is asked about to checked. */
    abstract Producer produce(String instance, Wire.Config config, Consumer<Wire.Delivery> checked) throws Exception;

    abstract Client consume(String instance, Wire.Config config, Consumer<Wire.Delivery> received) throws Exception;

    final void serve() throws IOException {
        System.setOut(System.err); // some libraries print
        System.err.println("driver ready");
        // A thread for each client: the libraries keep their turn among the queues per thread.
        Map<String, ExecutorService> threads = new HashMap<>();
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = in.readLine()) != null; ) {
            Wire.Request request = gson.fromJson(line, Wire.Request.class);
            threads.computeIfAbsent(request.client, id -> Executors.newSingleThreadExecutor())
                    .execute(() -> answer(request));
            if (request.op == Wire.Op.CLOSE) {
                threads.remove(request.client).shutdown();
            }
        }
        Runtime.getRuntime().halt(0);
    }

    private void answer(Wire.Request request) {
        Wire.Event event = new Wire.Event();
        event.seq = request.seq;
        try {
            event.receipt = perform(request);
        } catch (Throwable thrown) {
            event.error = thrown.toString();
            for (Throwable cause = thrown.getCause(); cause != null; cause = cause.getCause()) {
                event.error += "\ncaused by " + cause;
            }
        }
        out.println(gson.toJson(event));
    }

    private Wire.Receipt perform(Wire.Request request) throws Exception {
        String id = request.client;
        switch (request.op) {
            case PRODUCE:
                clients.put(id, produce(id, request.config, delivery -> report(id, delivery)));
                return null;
            case CONSUME:
                clients.put(id, consume(id, request.config, delivery -> report(id, delivery)));
                return null;
            case SEND:
                long began = System.currentTimeMillis();
                Wire.Receipt receipt = ((Producer) clients.get(id)).send(request.mode, request.messages);
                receipt.began = began;
                receipt.ended = System.currentTimeMillis();
                return receipt;
            case RECALL:
                ((Producer) clients.get(id)).recall(request.topic, request.handle);
                return null;
            case CLOSE:
                clients.remove(id).close();
                return null;
            default:
                throw new IllegalArgumentException("unknown request " + request.op);
        }
    }

    private void report(String client, Wire.Delivery delivery) {
        Wire.Event event = new Wire.Event();
        event.client = client;
        event.delivery = delivery;
        out.println(gson.toJson(event));
    }
}
