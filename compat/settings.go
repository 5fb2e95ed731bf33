package compat

import (
	"cmp"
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
}

// ParseSettings reads a broker's reply to an unsigned request 26. It keeps no part
// of the body, which on 5.x holds the administrator's password.
func ParseSettings(reply *codec.Command) Settings {
	s := Settings{Version: reply.Version, ACL: IsACLRefusal(reply), Region: "DefaultRegion"}
	if reply.Code != codec.Success {
		return s
	}
	var config codec.Pairs
	for line := range strings.Lines(string(reply.Body)) {
		if name, value, ok := strings.Cut(line, "="); ok {
			config = append(config, codec.Pair{Name: strings.TrimSpace(name), Value: strings.TrimSpace(value)})
		}
	}
	on := func(name string) bool { return strings.EqualFold(config.Get(name), "true") }

	// A broker with ACL answers an unsigned request if it whitelists tminus's address.
	s.ACL = on("aclEnable") || on("authenticationEnabled") || on("authorizationEnabled")
	s.AutoCreate, s.TraceOn = on("autoCreateTopicEnable"), on("traceOn")
	s.Cluster, s.Region = strings.Clone(config.Get("brokerClusterName")), strings.Clone(cmp.Or(config.Get("regionId"), s.Region))
	s.Levels, _ = delay.ParseLevels(config.Get("messageDelayLevel"))
	if size, err := strconv.Atoi(config.Get("maxMessageSize")); err == nil && size > 0 {
		s.MaxMessageSize = size
	}
	// The RocksDB timer of 5.5 fires up to a tick early.
	if seconds, err := config.Int64("timerMaxDelaySec"); err == nil && on("timerWheelEnable") && !on("timerRocksDBEnable") && !on("timerStopEnqueue") {
		s.TimerLimit = time.Duration(min(max(seconds, 0), math.MaxInt32)) * time.Second
	}
	return s
}
