package wire

import (
	"encoding/binary"

	"github.com/tminus-mq/tminus/codec"
)

// versionFailsFast is that of Apache's 4.3.0.
const versionFailsFast = 293

// FailsFast recognises Apache's Java clients since 4.3.0, by any of their requests. When such a client closes a
// connection itself, it fails the requests in flight at once, and retries them. When the server closes it, those
// before 5.x wait for the time-out, which leaves no time for a retry. ons-client never fails them early.
func FailsFast(req *codec.Command) bool {
	_, isONS := req.Fields.Lookup("OnsChannel")
	return req.Language == "JAVA" && req.Version >= versionFailsFast && !isONS
}

// HangUpFrame returns a frame whose header cannot be read, which makes a Java client close its connection.
// The protocol has no request for that. The client logs the frame's text.
func HangUpFrame() []byte {
	const text = "[tminus is stopping; this is its request to connect again]"
	frame := binary.BigEndian.AppendUint32(nil, uint32(4+len(text)))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(text)))
	return append(frame, text...)
}
