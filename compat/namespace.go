package compat

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

var (
	instancePrefix = regexp.MustCompile(`^(MQ_INST_|mqi-)[\w-]{1,120}%`)
	legalInstance  = regexp.MustCompile(`^[\w-]{1,100}$`)

	// Where names travel: header fields and the keys of JSON bodies, and properties.
	nameKeys       = []string{"topic", "originTopic", wire.FieldConsumerGroup, "producerGroup", "group", "groupName"}
	nameProperties = []string{codec.PropertyProducerGroup, "RETRY_TOPIC", codec.PropertyRealTopic}

	systemPrefixes = []string{"rmq_sys_", "RMQ_SYS_", "CID_RMQ_SYS_", "SELF_TEST_", "_INNER_TRACE_PRODUCER"}
	systemSuffixes = []string{"_REPLY_TOPIC", "_INNER_TRACE_PRODUCER"}
	systemNames    = append([]string{TemplateTopic, "CLIENT_INNER_PRODUCER", "TOOLS_CONSUMER"}, reservedTopics...)
)

// Namespace is what happens to ONS instance prefixes, as in "MQ_INST_1_abc%orders".
// The zero value keeps names as they are.
type Namespace struct {
	strip bool
	add   string
}

// ParseNamespace reads "keep", "strip" or "add=ID".
func ParseNamespace(s string) (Namespace, error) {
	mode, id, hasID := strings.Cut(s, "=")
	switch mode, id = strings.ToLower(strings.TrimSpace(mode)), strings.TrimSuffix(strings.TrimSpace(id), "%"); {
	case mode == "add" && legalInstance.MatchString(id):
		return Namespace{add: id + "%"}, nil
	case (mode == "keep" || mode == "strip") && !hasID:
		return Namespace{strip: mode == "strip"}, nil
	}
	return Namespace{}, fmt.Errorf(
		"%.120q is not keep, strip or add=ID, with an ID of up to 100 letters, digits, _ and -, like "+
			"add=MQ_INST_1_abc", s)
}

// String is the reverse of [ParseNamespace].
func (n Namespace) String() string {
	switch {
	case n.strip:
		return "strip"
	case n.add != "":
		return "add=" + strings.TrimSuffix(n.add, "%")
	}
	return "keep"
}

// Renaming is the change of prefix that a request went through. What comes back for
// it goes through the reverse. The zero value is no change.
type Renaming struct{ client, broker string }

// isSystem reports the names that clients never prefix.
func isSystem(name string) bool {
	return name == "" || slices.Contains(systemNames, name) ||
		slices.ContainsFunc(systemPrefixes, func(p string) bool { return strings.HasPrefix(name, p) }) ||
		slices.ContainsFunc(systemSuffixes, func(s string) bool { return strings.HasSuffix(name, s) })
}

// toBroker returns a name as the broker is to see it. Under add, a name that has an
// instance already keeps it.
func (n Namespace) toBroker(name string) (string, Renaming) {
	kind, rest := SplitName(name)
	switch prefix := instancePrefix.FindString(rest); {
	case n.strip && prefix != "":
		return kind + rest[len(prefix):], Renaming{client: strings.Clone(prefix)}
	case n.add != "" && prefix == "" && !strings.HasPrefix(rest, n.add) && !isSystem(rest):
		return kind + n.add + rest, Renaming{broker: n.add}
	}
	return name, Renaming{}
}

func (r Renaming) toClient(name string) string {
	kind, rest := SplitName(name)
	bare, ok := strings.CutPrefix(rest, r.broker)
	if !ok || isSystem(rest) || r.client != "" && strings.HasPrefix(rest, r.client) {
		return name
	}
	return kind + r.client + bare
}

// ToBroker renames all that a client's request names, and tells renamed of each new name.
func (n Namespace) ToBroker(req *codec.Command, renamed func(name string, by Renaming)) (last Renaming) {
	if n == (Namespace{}) {
		return last
	}
	rename(req, bodyOf(req.Code, false), func(name string) string {
		name, by := n.toBroker(name)
		if by != (Renaming{}) {
			last = by
			renamed(name, by)
		}
		return name
	})
	return last
}

// ToClient reverses the renaming in the reply to a request with the given code, or in a
// request of the broker's own.
func (r Renaming) ToClient(c *codec.Command, request codec.Code) {
	rename(c, bodyOf(request, c.IsReply()), r.toClient)
}

// GroupOf returns the group that a broker's request to a client is for.
func GroupOf(req *codec.Command) string {
	if req.Code == codec.CheckTransaction {
		if raw, _, err := codec.NextRecord(req.Body); err == nil {
			return raw.Decode().Properties.Get(codec.PropertyProducerGroup)
		}
	}
	if group := req.Fields.Get(wire.FieldConsumerGroup); group != "" {
		return group
	}
	return req.Fields.Get("group")
}

func bodyOf(request codec.Code, isReply bool) wire.Names {
	if isReply && request == codec.ConsumeDirectly {
		return wire.NoNames
	}
	return wire.Describe(request).Names
}

// ReplyHasNames reports whether the reply to a request needs [Renaming.ToClient].
func ReplyHasNames(request codec.Code) bool { return bodyOf(request, true) != wire.NoNames }

// rename leaves a body that it cannot read as it is, for its receiver to refuse.
func rename(c *codec.Command, kind wire.Names, change func(string) string) {
	keys, properties := nameKeys, ""
	if !c.IsReply() && (c.Code.IsSend() || c.Code == codec.SendReply || c.Code == codec.SendReplyV2) {
		var group, topic string
		group, topic, properties = codec.SendFieldNames(c.Code)
		keys = []string{group, topic}
	}
	for i, f := range c.Fields {
		if slices.Contains(keys, f.Name) {
			c.Fields[i].Value = change(f.Value)
		} else if f.Name == properties && properties != "" {
			if p := codec.ParseProperties(f.Value); renameProperties(p, change) {
				c.Fields[i].Value = codec.FormatProperties(p)
			}
		}
	}
	switch {
	case len(c.Body) == 0:
	case kind == wire.InJSON:
		c.Body, _ = codec.EditStrings(c.Body, func(key, value string) string {
			if slices.ContainsFunc(nameKeys, func(name string) bool { return codec.SameKey(key, name) }) {
				return change(value)
			}
			return value
		})
	case kind == wire.InRecords:
		c.Body = codec.EditRecords(c.Body, func(r *codec.Record) {
			r.Topic = change(r.Topic)
			renameProperties(r.Properties, change)
		})
	}
}

func renameProperties(p codec.Pairs, change func(string) string) (changed bool) {
	for i, property := range p {
		if slices.Contains(nameProperties, property.Name) {
			p[i].Value = change(property.Value)
			changed = changed || p[i].Value != property.Value
		}
	}
	return changed
}
