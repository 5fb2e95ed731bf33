package broker

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

func onDisk(b *testing.B) *fixture {
	return newFixture(b, realTime, func(o *Options) { o.Dir, o.fs = b.TempDir(), vfs.Default })
}

// sendMany sends 1 KiB messages over four queues, with some always in flight.
func (c *client) sendMany(n, inFlight int) {
	s := newSend("orders", "")
	s.Body = make([]byte, 1024)
	_, _ = rand.Read(s.Body)
	var out []byte
	for sent, acknowledged := 0, 0; acknowledged < n; {
		for out = out[:0]; sent < n && sent-acknowledged < inFlight; sent++ {
			s.Queue, s.Properties = int32(sent%4), pairs("UNIQ_KEY", fmt.Sprintf("%032X", sent), "TAGS", "paid", "WAIT",
				"true")
			out = s.Command().Append(out)
		}
		_, err := c.conn.Write(out)
		must(c.t, err)
		for more := true; more; more = c.in.Buffered() > 0 {
			reply, err := c.read()
			if err != nil || reply.Code != codec.Success {
				c.t.Fatal(reply, err)
			}
			acknowledged++
		}
	}
}

// The client shares the process, so its time and allocations count too.
func BenchmarkSend(b *testing.B) {
	for _, inFlight := range []int{1, 128} {
		b.Run(fmt.Sprint(inFlight, " in flight"), func(b *testing.B) {
			f := onDisk(b)
			b.ReportAllocs()
			b.ResetTimer()
			f.sendMany(b.N, inFlight)
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
		})
	}
}

func BenchmarkPull(b *testing.B) {
	const perQueue = 1000 * wire.MaxPullMessages
	f := onDisk(b)
	f.sendMany(4*perQueue, 128)
	b.ReportAllocs()
	pulled := 0
	for b.Loop() {
		f.ok(pullRequest("orders", fmt.Sprint(pulled%perQueue), "queueId", fmt.Sprint(pulled/perQueue%4)))
		pulled += wire.MaxPullMessages
	}
	b.ReportMetric(float64(pulled)/b.Elapsed().Seconds(), "msgs/s")
}
