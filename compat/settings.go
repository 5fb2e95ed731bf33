package compat

import (
	"cmp"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
)

// The ordinals of releases 4.9.4 and 5.0.0, as a header's version carries them.
const (
	Version494 = 401
	Version5   = 413
)

// Settings is what tminus needs of a broker's configuration. Zero values stand for
// what the broker would not tell, and trust it with nothing.
type Settings struct {
	Version        int32         `json:"version"`
	ACL            bool          `json:"acl,omitempty"` // it checks signatures
	AutoCreate     bool          `json:"auto_create,omitempty"`
	Levels         delay.Levels  `json:"levels,omitempty"`
	TimerLimit     time.Duration `json:"timer_limit,omitempty"` // 0 if it has no timer that is never early
	MaxMessageSize int           `json:"max_message_size,omitempty"`
	Cluster        string        `json:"cluster,omitempty"`
	Region         string        `json:"region,omitempty"`
	TraceOn        bool          `json:"trace_on,omitempty"`

	// LevelsInDoubt says that the broker may be running another table than Levels.
	LevelsInDoubt bool `json:"levels_in_doubt,omitempty"`
	// Retention is how long the broker keeps its log, and so a message that waits at a level.
	Retention time.Duration `json:"retention,omitempty"`
	// Batches says that the broker stores the messages of a batch as safely as single ones.
	Batches bool `json:"batches,omitempty"`
	// TimerOff says that the broker refuses a send with a timer property, even one whose time has passed.
	TimerOff bool `json:"timer_off,omitempty"`
	// Proxy says that the broker is behind Apache's proxy, which tells no settings.
	Proxy bool `json:"proxy,omitempty"`
}

// ParseSettings reads a broker's reply to an unsigned request 26. It keeps no part
// of the body, which on 5.x holds the administrator's password.
func ParseSettings(reply *codec.Command) Settings {
	s := Settings{Version: reply.Version, ACL: IsACLRefusal(reply), Region: "DefaultRegion"}
	if reply.Code == codec.NotSupported {
		s.Proxy = true
		s.Version = max(s.Version, Version5)
	}
	if reply.Code != codec.Success {
		return s
	}
	config := parseConfig(reply.Body)

	// A broker with ACL answers an unsigned request if it whitelists tminus's address.
	s.ACL = config.on("aclEnable") || config.on("authenticationEnabled") || config.on("authorizationEnabled")
	s.AutoCreate = config.on("autoCreateTopicEnable")
	s.TraceOn = config.on("traceOn")
	s.Cluster = strings.Clone(config.Get("brokerClusterName"))
	s.Region = strings.Clone(cmp.Or(config.Get("regionId"), s.Region))
	s.Levels, _ = delay.ParseLevels(config.Get("messageDelayLevel"))
	if size, err := strconv.Atoi(config.Get("maxMessageSize")); err == nil && size > 0 {
		s.MaxMessageSize = size
	}
	s.TimerOff = strings.EqualFold(config.Get("timerWheelEnable"), "false")
	s.Retention = config.duration("fileReservedTime", time.Hour)

	// DLedger has its own code for batches. 4.5 refuses them, and 4.8 gives two messages one offset.
	s.Batches = s.Levels != nil && !config.on("enableDLegerCommitLog")

	// A broker sets up its levels and its timer when it starts, but reports the latest values.
	// A slave that acts as master does not speak for the master that will return.
	if isAsAtStart(reply) && config.Get("brokerRole") != "SLAVE" {
		s.TimerLimit = config.timerLimit(s.Retention)
	} else {
		s.LevelsInDoubt = true
	}
	return s
}

// isAsAtStart reports whether a broker says that its settings have not been updated since it started.
func isAsAtStart(reply *codec.Command) bool {
	var version struct {
		Updates *int64 `json:"counter"`
	}
	err := json.Unmarshal([]byte(reply.Fields.Get("version")), &version)
	return err == nil && version.Updates != nil && *version.Updates == 0
}

// brokerConfig is the body of a reply to request 26.
type brokerConfig struct{ codec.Pairs }

func parseConfig(body []byte) (c brokerConfig) {
	for line := range strings.Lines(string(body)) {
		if name, value, ok := strings.Cut(line, "="); ok {
			c.Pairs = append(c.Pairs, codec.Pair{Name: strings.TrimSpace(name), Value: strings.TrimSpace(value)})
		}
	}
	return c
}

func (c brokerConfig) on(name string) bool { return strings.EqualFold(c.Get(name), "true") }

// duration returns 0 for a setting that is missing or no number.
func (c brokerConfig) duration(name string, unit time.Duration) time.Duration {
	n, err := c.Int64(name)
	if err != nil {
		return 0
	}
	return time.Duration(min(max(n, 0), int64(math.MaxInt64/unit))) * unit
}

func (c brokerConfig) timerLimit(retention time.Duration) time.Duration {
	// The RocksDB timer of 5.5 fires up to a tick early.
	if !c.on("timerWheelEnable") || c.on("timerRocksDBEnable") || c.on("timerStopEnqueue") || c.on("timerStopDequeue") {
		return 0
	}
	limit := c.duration("timerMaxDelaySec", time.Second)

	// The timer writes a waiting message again after each window. The log must last until then.
	window := c.duration("timerRollWindowSlot", max(c.duration("timerPrecisionMs", time.Millisecond), time.Millisecond))
	if retention > 0 && retention < window {
		return min(limit, retention)
	}
	return limit
}
