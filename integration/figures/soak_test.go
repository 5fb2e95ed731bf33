//go:build integration

package figures_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/bench"
)

// diskUse counts blocks, so it includes what the logs have set aside.
func diskUse(b *testing.B, dir string) (bytes int64) {
	must(b, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil { // a file may go meanwhile
				bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
			}
		}
		return err
	}))
	return bytes
}

func get(b *testing.B, s *rig.Tminus, path string) string {
	reply, err := http.Get("http://" + s.Admin + path)
	must(b, err)
	text, err := io.ReadAll(reply.Body)
	if must(b, errors.Join(err, reply.Body.Close())); reply.StatusCode != http.StatusOK {
		b.Fatalf("%s: %s: %s", path, reply.Status, text)
	}
	return string(text)
}

// stolen is how long the host of this virtual machine has kept a core waiting, on average.
func stolen(b *testing.B) time.Duration {
	stat, err := os.ReadFile("/proc/stat")
	must(b, err)
	hundredths, err := strconv.Atoi(strings.Fields(string(stat))[8])
	must(b, err)
	return time.Duration(hundredths) * 10 * time.Millisecond / time.Duration(runtime.NumCPU())
}

func BenchmarkPublishedSoak(b *testing.B) {
	c, topic := startWarm(b)
	s, figures := c.Proxy(b), newTable("After", "Written so far", "Memory", "Goroutines", "Disk", "CPU for each", "p50",
		"p99", "Steal time")
	written := int64(0)
	for minutes := 4; minutes <= 20; minutes += 4 {
		cfg := settings(s.Endpoint, topic, bench.Steady)
		cfg.Rate, cfg.Duration, cfg.Delay = 1000, 4*time.Minute-5*time.Second, 5*time.Second
		start, cpu, steal := time.Now(), s.Usage(b).CPU, stolen(b)
		r := measure(b, cfg)
		cpu, steal = s.Usage(b).CPU-cpu, stolen(b)-steal
		written += int64(r.Messages * r.Size)
		time.Sleep(200 * time.Millisecond) // for its connections to close
		_, rest, _ := strings.Cut(get(b, s, "/metrics"), "\ntminus_go_goroutines ")
		figures.row(fmt.Sprint(minutes, " minutes"), megabytes(written), megabytes(s.Usage(b).Memory),
			strings.Fields(rest)[0], megabytes(diskUse(b, s.DataDir)),
			number(float64(cpu.Microseconds())/float64(r.Messages))+" µs", number(r.P50)+" ms", number(r.P99)+" ms",
			number(100*steal.Seconds()/time.Since(start).Seconds())+"%")
		fmt.Print(figures)
	}
	publish(b, "soak", figures.String())
}
