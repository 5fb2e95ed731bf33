package compat

import (
	"fmt"
	"slices"
	"strings"
)

// TemplateTopic is the one whose route producers use for a topic that does not exist yet.
const TemplateTopic = "TBW102"

// The prefixes that make a topic of a group's name.
const (
	RetryPrefix      = "%RETRY%"
	DeadLetterPrefix = "%DLQ%"
)

const maxTopicLength = 127

var reservedTopics = []string{
	"SCHEDULE_TOPIC_XXXX", "RMQ_SYS_TRANS_HALF_TOPIC", "RMQ_SYS_TRANS_OP_HALF_TOPIC",
	"TRANS_CHECK_MAX_TIME_TOPIC", "SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT",
}

// CheckName refuses a topic name that recent brokers do not allow.
func CheckName(topic string) error {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("%|_-", r)
	}
	if topic == "" || len(topic) > maxTopicLength || strings.ContainsFunc(topic, illegal) {
		return fmt.Errorf("%.130q is not a topic name; use 1 to %d ASCII letters, digits and %%|_-",
			topic, maxTopicLength)
	}
	return nil
}

// IsReserved reports whether Apache's brokers keep a topic to themselves.
func IsReserved(topic string) bool { return slices.Contains(reservedTopics, topic) }

// SplitName separates the prefix, if any, that makes a topic of a group's name. A namespace goes after it.
func SplitName(name string) (kind, rest string) {
	for _, kind := range []string{RetryPrefix, DeadLetterPrefix} {
		if rest, ok := strings.CutPrefix(name, kind); ok {
			return kind, rest
		}
	}
	return "", name
}
