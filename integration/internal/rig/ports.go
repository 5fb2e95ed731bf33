//go:build integration

package rig

import (
	"fmt"
	"net"
	"os"
	"sync"
	"testing"
)

// Ports come from below the range that the kernel gives to outgoing
// connections, so that a stopped server finds its ports free when it returns.
const (
	firstPort = 21000
	portCount = 11000
)

var ports = struct {
	sync.Mutex
	next int
}{next: os.Getpid() * 997} // runs that share a host start far apart

// reservePorts returns the first of n consecutive free ports.
func reservePorts(n int) (int, error) {
	ports.Lock()
	defer ports.Unlock()
	run := 0
	for range portCount {
		port := firstPort + ports.next%portCount
		ports.next++
		if port == firstPort {
			run = 0
		}
		listener, err := net.Listen("tcp", loopback(port))
		if err != nil {
			run = 0
			continue
		}
		if err := listener.Close(); err != nil {
			return 0, err
		}
		run++
		if run == n {
			return port - n + 1, nil
		}
	}
	return 0, fmt.Errorf("no %d consecutive free ports from %d up", n, firstPort)
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

// FreePorts returns the first of n consecutive ports that nothing else in this run will get.
func FreePorts(t testing.TB, n int) int {
	t.Helper()
	port, err := reservePorts(n)
	must(t, err)
	return port
}
