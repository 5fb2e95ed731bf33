package grpc

import (
	"math"
	"regexp"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

// retriesByLevel has a consumer's first retry wait for the first level, and each further one for the next.
func retriesByLevel(attempts int32, levels delay.Levels) *v2pb.RetryPolicy {
	waits := &v2pb.CustomizedBackoff{}
	for _, level := range levels {
		waits.Next = append(waits.Next, durationpb.New(min(level, consume.MaxInvisible)))
	}
	return &v2pb.RetryPolicy{
		MaxAttempts: attempts, Strategy: &v2pb.RetryPolicy_CustomizedBackoff{CustomizedBackoff: waits},
	}
}

var earlyNodeVersion = regexp.MustCompile(`^1\.0\.[0-8]$`)

// isEarlyNode recognises rocketmq-client-nodejs up to 1.0.8, which gives HTTP as its language.
func isEarlyNode(language, version string) bool {
	return language == "HTTP" && earlyNodeVersion.MatchString(version)
}

// retriesForEarlyNode grows evenly from the first level to the last. That client ignores a list of waits, and
// would use up all attempts at once. It also reads the seconds of these durations as milliseconds.
func retriesForEarlyNode(attempts int32, levels delay.Levels) *v2pb.RetryPolicy {
	first := max(min(levels.Duration(1), consume.MaxInvisible).Milliseconds(), 1)
	last := max(min(levels.Duration(len(levels)), consume.MaxInvisible).Milliseconds(), first)
	growth := &v2pb.ExponentialBackoff{
		Initial: &durationpb.Duration{Seconds: first}, Max: &durationpb.Duration{Seconds: last},
		Multiplier: float32(math.Pow(float64(last)/float64(first), 1/float64(max(len(levels)-1, 1)))),
	}
	return &v2pb.RetryPolicy{
		MaxAttempts: attempts, Strategy: &v2pb.RetryPolicy_ExponentialBackoff{ExponentialBackoff: growth},
	}
}
