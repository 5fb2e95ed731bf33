import apache.rocketmq.v1.MQService;
import com.aliyun.openservices.ons.shaded.com.google.protobuf.DescriptorProtos.FileDescriptorSet;
import com.aliyun.openservices.ons.shaded.com.google.protobuf.Descriptors.FileDescriptor;
import java.util.Base64;
import java.util.HashSet;
import java.util.Set;

/** Prints ons-client's own description of its gRPC service, as a FileDescriptorSet in Base64. */
public class V1Descriptors {
    public static void main(String[] args) {
        Set<FileDescriptor> files = new HashSet<>();
        collect(MQService.getDescriptor(), files);
        FileDescriptorSet.Builder all = FileDescriptorSet.newBuilder();
        files.forEach(file -> all.addFile(file.toProto()));
        System.out.println(Base64.getEncoder().encodeToString(all.build().toByteArray()));
    }

    private static void collect(FileDescriptor file, Set<FileDescriptor> files) {
        files.add(file);
        file.getDependencies().forEach(dependency -> collect(dependency, files));
    }
}
