//go:build integration

package integration_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/wire/v1pb"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

func TestDescriptorsOfV1AreThoseOfONS(t *testing.T) {
	rig.OnTurn(t, 2)
	t.Parallel()
	for _, peer := range rig.Sample(1, []string{"ons-2.0.0", "ons-2.0.11"}) {
		printed := rig.RunProgram(t, peer, "V1Descriptors.java", "")
		compareServices(t, new(v1pb.Resource), findService(t, printed, v1pb.Service))
	}
}

func TestDescriptorsOfV2AreThoseOfApache(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), "python3", filepath.Join("testdata", "programs", "v2_descriptors.py"))
	cmd.Env = append(os.Environ(), "HOME="+t.TempDir(),
		"PYTHONPATH="+filepath.Join(os.Getenv("TMINUS_PEERS"), "grpc-python-5.1.2"))
	cmd.Stderr = t.Output()
	printed, err := cmd.Output()
	must(t, err)
	compareServices(t, new(v2pb.Resource), findService(t, string(printed), v2pb.Service))
}

// findService reads a FileDescriptorSet in Base64.
func findService(t *testing.T, printed string, name protoreflect.FullName) protoreflect.ServiceDescriptor {
	t.Helper()
	encoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(printed))
	must(t, err)
	var set descriptorpb.FileDescriptorSet
	must(t, proto.Unmarshal(encoded, &set))
	files, err := protodesc.NewFiles(&set)
	must(t, err)
	found, err := files.FindDescriptorByName(name)
	must(t, err)
	return found.(protoreflect.ServiceDescriptor)
}

// compareServices checks that all of the service in the message's file is in the real one. It walks from
// each method, since the names of our package and of some of our messages differ on purpose.
func compareServices(t *testing.T, inOurFile proto.Message, theirs protoreflect.ServiceDescriptor) {
	t.Helper()
	c := descriptorComparison{t, make(map[[2]protoreflect.FullName]bool)}
	methods := inOurFile.ProtoReflect().Descriptor().ParentFile().Services().Get(0).Methods()
	for i := range methods.Len() {
		our := methods.Get(i)
		their := theirs.Methods().ByName(our.Name())
		if their == nil {
			t.Errorf("%s has no method %s", theirs.FullName(), our.Name())
			continue
		}
		if our.IsStreamingClient() != their.IsStreamingClient() ||
			our.IsStreamingServer() != their.IsStreamingServer() {
			t.Errorf("%s streams in other directions than ours", their.FullName())
		}
		c.messages(our.Input(), their.Input())
		c.messages(our.Output(), their.Output())
	}
}

type descriptorComparison struct {
	t    *testing.T
	seen map[[2]protoreflect.FullName]bool
}

func (c descriptorComparison) isNew(ours, theirs protoreflect.Descriptor) bool {
	pair := [2]protoreflect.FullName{ours.FullName(), theirs.FullName()}
	seen := c.seen[pair]
	c.seen[pair] = true
	return !seen
}

func (c descriptorComparison) messages(ours, theirs protoreflect.MessageDescriptor) {
	if !c.isNew(ours, theirs) {
		return
	}
	for i := range ours.Fields().Len() {
		our := ours.Fields().Get(i)
		their := theirs.Fields().ByNumber(our.Number())
		switch {
		case their == nil:
			c.t.Errorf("%s has no field %d, which is our %s", theirs.FullName(), our.Number(), our.FullName())
		case describeField(our) != describeField(their):
			c.t.Errorf("field %d of %s is %q, and ours is %q",
				our.Number(), theirs.FullName(), describeField(their), describeField(our))
		case our.Message() != nil:
			c.messages(our.Message(), their.Message())
		case our.Enum() != nil:
			c.enums(our.Enum(), their.Enum())
		}
	}
}

// describeField includes presence, since without it a zero is not written.
func describeField(f protoreflect.FieldDescriptor) string {
	return fmt.Sprintf("%s %s %s, map %t, presence %t", f.Cardinality(), f.Kind(), f.Name(), f.IsMap(), f.HasPresence())
}

func (c descriptorComparison) enums(ours, theirs protoreflect.EnumDescriptor) {
	if !c.isNew(ours, theirs) {
		return
	}
	for i := range ours.Values().Len() {
		our := ours.Values().Get(i)
		if their := theirs.Values().ByName(our.Name()); their == nil || their.Number() != our.Number() {
			c.t.Errorf("%s has no %s = %d", theirs.FullName(), our.Name(), our.Number())
		}
	}
}
