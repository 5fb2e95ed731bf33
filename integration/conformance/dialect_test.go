package conformance

import (
	"bytes"
	"net"
	"os"
	"slices"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

type recorder struct {
	net.Conn
	written []byte
}

func (r *recorder) Write(b []byte) (int, error) {
	r.written = append(r.written, b...)
	return len(b), nil
}

// onTheWire returns the frame that a server gets, having written it in two pieces.
func onTheWire(t *testing.T, d *dialect, req *codec.Command, signer compat.Credentials) codec.Frame {
	t.Helper()
	frame := d.dress(req, "", signer).Encode()
	if d.respell == nil {
		return frame
	}
	var wire recorder
	conn := &respeller{Conn: &wire, respell: d.respell}
	for piece := range slices.Chunk(frame, len(frame)/2+1) {
		if _, err := conn.Write(piece); err != nil {
			t.Fatal(err)
		}
	}
	return wire.written
}

var someAccount = compat.Credentials{AccessKey: "123", Secret: compat.NewSecret("secret")}

func TestDialectsWriteSendsAsTheirLibrariesDo(t *testing.T) {
	for file, d := range map[string]*dialect{
		"ons-1.8.0-timed-send": ons, "ons-1.8.8.8-timed-send": ons188, "ali-ons-3.12.0-timed-send": aliONS,
		"java-5.5.0-timer-send": java, "go-send": golang,
	} {
		captured, err := os.ReadFile("../../codec/testdata/frames/" + file + ".bin")
		if err != nil {
			t.Fatal(err)
		}
		theirs, err := codec.Decode(captured)
		if err != nil {
			t.Fatal(err)
		}
		send, _ := codec.ParseSend(theirs)
		frame := onTheWire(t, d, d.sendCommand(send, send.Broker), someAccount)
		ours, err := codec.Decode(frame)
		if err != nil || ours.Code != theirs.Code || ours.Version != theirs.Version ||
			ours.Language != theirs.Language ||
			ours.Fields.Get("OnsChannel") != theirs.Fields.Get("OnsChannel") || !someAccount.Verify(ours) {
			t.Errorf("%s: got %q, %v\nwant %q", file, frame, err, captured)
		}
		for _, mark := range []string{`"namespaceId":`, `"e":"`, `"g":"`, `"queueId":"`, `"n":"`} {
			if bytes.Contains(frame, []byte(mark)) != bytes.Contains(captured, []byte(mark)) {
				t.Errorf("%s differs in %s: got %q\nwant %q", file, mark, frame, captured)
			}
		}
	}
}

func FuzzRespellingKeepsTheMeaning(f *testing.F) {
	f.Add("e", "3", []byte("body"))
	f.Add("queueOffset", "007", []byte(`,"e":"1"`))
	f.Add("i", `,"e":"3"`, []byte{})
	f.Fuzz(func(t *testing.T, name, value string, body []byte) {
		req := codec.NewRequest(codec.PullMessage, pair(name, value))
		req.Body = body
		for _, d := range []*dialect{aliONS, ons188} {
			want, err := codec.Decode(d.dress(req, "", someAccount).Encode())
			if err != nil {
				t.Fatal(err)
			}
			got, err := codec.Decode(onTheWire(t, d, req, someAccount))
			if err != nil || !slices.Equal(got.Fields, want.Fields) || !bytes.Equal(got.Body, body) {
				t.Errorf("%s: got %+v, %v; want %+v", d.name, got, err, want)
			}
		}
	})
}
