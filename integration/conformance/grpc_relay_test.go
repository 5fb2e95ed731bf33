package conformance

import (
	"errors"
	"io"
	"net"
	"path"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

// A grpcFault may edit each request and each reply. If it returns a message, that is the whole answer.
type grpcFault func(proto.Message) proto.Message

// editing returns a fault that edits the requests or the replies of one type.
func editing[M proto.Message](edit func(M)) grpcFault {
	return func(m proto.Message) proto.Message {
		if wanted, ok := m.(M); ok {
			edit(wanted)
		}
		return nil
	}
}

// replying returns a fault that answers the requests of one type in the server's place.
func replying[M proto.Message](status v2pb.Code) grpcFault {
	return func(m proto.Message) proto.Message {
		if _, ok := m.(M); ok { // every reply has its status in its first field
			return &v2pb.HeartbeatResponse{Status: &v2pb.Status{Code: status, Message: "broken"}}
		}
		return nil
	}
}

func newMessageOf(d protoreflect.MessageDescriptor) proto.Message {
	kind, _ := protoregistry.GlobalTypes.FindMessageByName(d.FullName())
	return kind.New().Interface()
}

// startGRPCRelay returns an address that is the server's, but for the fault. Like Apache's, it speaks only gRPC.
func startGRPCRelay(t *testing.T, server string, fault grpcFault) string {
	t.Helper()
	upstream, err := grpc.NewClient("passthrough:///"+server, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = upstream.Close() })
	relay := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, down grpc.ServerStream) error {
		return relayCall(down, upstream, fault)
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = relay.Serve(listener) }() // it fails only once it is stopped
	t.Cleanup(relay.Stop)
	return listener.Addr().String()
}

// relayCall passes on one request, which is all that a check puts on any stream, and every reply.
func relayCall(down grpc.ServerStream, upstream *grpc.ClientConn, fault grpcFault) error {
	name, _ := grpc.MethodFromServerStream(down)
	service := new(v2pb.Status).ProtoReflect().Descriptor().ParentFile().Services().Get(0)
	method := service.Methods().ByName(protoreflect.Name(path.Base(name)))
	req := newMessageOf(method.Input())
	if err := down.RecvMsg(req); err != nil {
		return err
	}
	if answer := fault(req); answer != nil {
		return down.SendMsg(answer)
	}
	headers, _ := metadata.FromIncomingContext(down.Context())
	up, err := upstream.NewStream(metadata.NewOutgoingContext(down.Context(), headers),
		&grpc.StreamDesc{ClientStreams: method.IsStreamingClient(), ServerStreams: true}, name)
	if err != nil {
		return err
	}
	for err = up.SendMsg(req); err == nil; {
		reply := newMessageOf(method.Output())
		if err = up.RecvMsg(reply); err == nil {
			fault(reply)
			err = down.SendMsg(reply)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
