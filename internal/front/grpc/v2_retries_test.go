package grpc

import (
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

func TestOnlyEarlyNodeGetsItsOwnRetries(t *testing.T) {
	for client, want := range map[[2]string]bool{
		{"HTTP", "1.0.0"}: true, {"HTTP", "1.0.8"}: true,
		{"HTTP", "1.0.9"}: false, {"HTTP", "1.0.10"}: false, {"JAVA", "1.0.8"}: false, {"HTTP", ""}: false,
	} {
		if got := isEarlyNode(client[0], client[1]); got != want {
			t.Errorf("%q is an early Node.js: %t", client, got)
		}
	}
}

func TestEarlyNodeWaitsFromTheFirstLevelToTheLast(t *testing.T) {
	for _, c := range []struct {
		levels      delay.Levels
		first, last int64
		multiplier  float32
	}{
		{delay.Levels{time.Second, 5 * time.Second, 9 * time.Second}, 1000, 9000, 3},
		{delay.Levels{time.Minute}, 60_000, 60_000, 1},
		{delay.Levels{6 * time.Hour, 48 * time.Hour}, 21_600_000, 43_200_000, 2},
	} {
		got := retriesForEarlyNode(17, c.levels).GetExponentialBackoff()
		if got.GetInitial().GetSeconds() != c.first || got.GetMax().GetSeconds() != c.last ||
			got.GetMultiplier() != c.multiplier {
			t.Errorf("the levels %v give %v", c.levels, got)
		}
	}
}
