//go:build integration

package integration_test

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"net"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/remoting"
)

// BenchmarkEmbeddedSends keeps 128 synced sends of 1 KiB in flight to the tminus binary.
func BenchmarkEmbeddedSends(b *testing.B) {
	addr := string(rig.StartEmbedded(b).Endpoint)
	b.ResetTimer()
	pipelineSends(b, addr, "measured", b.N)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
}

func pipelineSends(b *testing.B, addr, topic string, n int) {
	const inFlight = 128
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	in, body := bufio.NewReaderSize(conn, 64<<10), make([]byte, 1024)
	_, _ = rand.Read(body)

	var out []byte
	for sent, acknowledged := 0, 0; acknowledged < n; {
		for out = out[:0]; sent < n && sent-acknowledged < inFlight; sent++ {
			send := rig.NewSend(topic, sent%rig.QueuesPerBroker, "")
			send.Body, send.Properties = body, pairsOf("UNIQ_KEY", fmt.Sprintf("%032X", sent), "TAGS", "paid", "WAIT",
				"true")
			cmd := send.Command()
			cmd.Opaque = int32(sent)
			out = cmd.Append(out)
		}
		if _, err := conn.Write(out); err != nil {
			b.Fatal(err)
		}
		for more := true; more; more = in.Buffered() > 0 {
			if err := readReceipt(in); err != nil {
				b.Fatal(err)
			}
			acknowledged++
		}
	}
}

func readReceipt(in *bufio.Reader) error {
	frame, err := remoting.ReadFrame(in)
	if err != nil {
		return err
	}
	if head, err := frame.Head(); err != nil || head.Code != codec.Success {
		return fmt.Errorf("a send got %s", frame)
	}
	return nil
}
