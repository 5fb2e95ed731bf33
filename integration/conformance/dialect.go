package conformance

import (
	"bytes"
	"encoding/binary"
	"net"
	"regexp"
	"slices"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

// Dialect is a client library's way of writing its requests.
type Dialect string

// The dialects.
const (
	ONS    Dialect = "ons"     // Aliyun's ons-client for Java
	AliONS Dialect = "ali-ons" // npm's ali-ons
	Java   Dialect = "java"    // Apache's rocketmq-client 5
	Go     Dialect = "go"      // rocketmq-client-go
	GRPC   Dialect = "grpc"    // Apache's gRPC clients, with [Config.GRPC]
)

type dialect struct {
	name     Dialect
	language string
	version  int32
	// delayProperty is how the library names a time of delivery.
	delayProperty, shardingProperty string
	// respell changes a JSON header in a way that a [codec.Command] cannot hold.
	respell func(header []byte) []byte
}

var (
	// Release 1.8.0.
	ons = &dialect{
		name: ONS, language: "JAVA", version: 282, delayProperty: compat.PropertyStartDeliverTime,
		shardingProperty: "__SHARDINGKEY",
	}
	// Release 1.8.8.8, for what only it does.
	ons188 = &dialect{
		name: ONS, language: "JAVA", version: 300, delayProperty: compat.PropertyStartDeliverTime,
		shardingProperty: "__SHARDINGKEY", respell: addNamespaceID,
	}
	aliONS = &dialect{
		name: AliONS, language: "JAVA", version: 121, delayProperty: compat.PropertyStartDeliverTime,
		shardingProperty: "__SHARDING_KEY", respell: unquoteNumbers,
	}
	// Release 5.5.0.
	java = &dialect{
		name: Java, language: "JAVA", version: 513, delayProperty: compat.PropertyDeliverAt,
		shardingProperty: "__SHARDINGKEY",
	}
	// Release 2.1.2.
	golang = &dialect{
		name: Go, language: "GO", version: 317, delayProperty: compat.PropertyDeliverAt,
		shardingProperty: "SHARDING_KEY",
	}
	grpcV2 = &dialect{name: GRPC}
)

// isJava reports the libraries that flag a one-way request as one, and say goodbye to a group.
func (d *dialect) isJava() bool { return d.name == ONS || d.name == Java }

// dress returns req as the library would send it to that broker.
func (d *dialect) dress(req *codec.Command, broker string, signer compat.Credentials) *codec.Command {
	c := *req
	c.Language = d.language
	c.Version = d.version
	c.Fields = slices.Clone(req.Fields)
	switch {
	case d.name == ONS, d.name == AliONS && signer.AccessKey != "":
		c.Fields.Set("OnsChannel", "ALIYUN")
	case d.name == Java && broker != "" && !c.Code.IsSend():
		c.Fields.Set("bname", broker)
	}
	if d.name == ONS && c.Code == codec.GetRoute { // it signs a byte that it does not send
		topic := c.Fields.Get("topic")
		c.Fields.Set("topic", "\x01"+topic)
		signer.Sign(&c)
		c.Fields.Set("topic", topic)
	} else {
		signer.Sign(&c)
	}
	return &c
}

func (d *dialect) sendCommand(s codec.Send, broker string) *codec.Command {
	switch d.name {
	case Go:
		s.MaxReconsumeTimes = new(int32(0))
		return s.LongCommand()
	case Java:
		s.Broker = broker
	}
	return s.Command()
}

// numericField matches what ali-ons writes as JSON numbers and booleans, where all others write strings.
var numericField = regexp.MustCompile(`([{,]"(?:[d-hj-m]|queueId|\w*[oO]ffset|maxMsgNums|` +
	`sysFlag|suspendTimeoutMillis|timestamp|delayLevel|maxReconsumeTimes)":)"(0|-?[1-9]\d*|true|false)"`)

func unquoteNumbers(header []byte) []byte { return numericField.ReplaceAll(header, []byte("$1$2")) }

func addNamespaceID(header []byte) []byte {
	return bytes.Replace(header, []byte("{"), []byte(`{"namespaceId":"",`), 1)
}

// respeller is a connection that puts each JSON header through a dialect's respell.
type respeller struct {
	net.Conn
	respell func([]byte) []byte
	pending []byte // the start of a frame
}

func (c *respeller) Write(b []byte) (int, error) {
	const prefix = 8 // the frame's length, and the header's
	c.pending = append(c.pending, b...)
	for {
		size, err := codec.FrameSize(c.pending, codec.MaxFrameSize)
		if err != nil || size == 0 || size > len(c.pending) {
			return len(b), err
		}
		var frame codec.Frame
		frame, c.pending = codec.NextFrame(c.pending)
		body := frame.Body()
		header := c.respell(frame[prefix : size-len(body)])
		out := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)+len(body)))
		out = binary.BigEndian.AppendUint32(out, uint32(len(header)))
		if _, err := c.Conn.Write(slices.Concat(out, header, body)); err != nil {
			return 0, err
		}
	}
}
