package onshttp

import (
	"cmp"
	"crypto/md5"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	// propertyCheckAfter makes a message a half, and says after how many seconds it is first offered for a check.
	propertyCheckAfter = "__TransCheckT"
	maxCheckAfter      = 300

	// producerGroup stands in for the group that a publish does not name.
	producerGroup = "tminus-http"
)

type publishedXML struct {
	ID     string `xml:"MessageId"`
	MD5    string `xml:"MessageBodyMD5"`
	Handle string `xml:"ReceiptHandle,omitempty"`
}

func digestOf(body []byte) string { return fmt.Sprintf("%X", md5.Sum(body)) }

func (e *exchange) publish() error {
	if err := cmp.Or(e.checkRoom(), e.gateway.CheckTopic(e.topic)); err != nil {
		return err
	}
	children, err := e.readBody("Message", e.cfg.MaxRequest)
	if err != nil {
		return err
	}
	send, err := sendOf(children, e.gateway.MaxBody())
	if err != nil {
		return err
	}
	checkAfter, err := checkAfterOf(send.Properties)
	if err != nil {
		return err
	}
	answer := publishedXML{ID: newID(), MD5: digestOf(send.Body)}
	send.Topic = e.topic
	send.BornTime = e.cfg.Clock.Now().UnixMilli()
	send.Properties.Set(codec.PropertyUniqueKey, answer.ID)
	send.Properties.Set(wire.PropertyBornHost, e.from.Client.Addr().String())

	if checkAfter > 0 {
		answer.Handle, err = e.gateway.KeepHalf(e.r.Context(), e.from, send, checkAfter)
	} else {
		_, err = e.gateway.Send(e.r.Context(), e.from, send)
	}
	if err != nil {
		return err
	}
	_ = e.reply(http.StatusCreated, "Message", answer) // the client has gone
	return nil
}

func sendOf(children []element, maxBody int) (send codec.Send, err error) {
	var tag, properties string
	for _, child := range children {
		switch child.name {
		case "MessageBody":
			send.Body = []byte(child.text)
		case "MessageTag":
			tag = strings.TrimSpace(child.text)
		case "Properties":
			properties = child.text
		}
	}
	switch size := len(send.Body); {
	case size == 0:
		return send, invalid("MessageBody is empty; send at least one character")
	case size > maxBody:
		return send, invalid("the body takes %d bytes, and the limit is %d; send less, or raise the broker's "+
			"maxMessageSize", size, maxBody)
	}
	send.Group = producerGroup
	send.Properties, err = parseProperties(properties)
	if tag != "" {
		send.Properties.Set(codec.PropertyTags, tag)
	}
	return send, err
}

// parseProperties reads "name:value|name:value", which has no escapes. XML cannot carry the bytes that
// separate stored properties.
func parseProperties(list string) (properties codec.Pairs, err error) {
	if len(list) > codec.MaxPropertiesSize {
		return nil, invalid("the properties take %d bytes, and the limit is %d; move data into the body",
			len(list), codec.MaxPropertiesSize)
	}
	for item := range strings.SplitSeq(list, "|") {
		name, value, paired := strings.Cut(item, ":")
		name = strings.TrimSpace(name)
		switch {
		case name == "" && !paired, name == wire.PropertyBornHost: // the second comes back when a message is forwarded
		case name == "" || !paired:
			return nil, invalid("%.60q in Properties is not name:value; no key or property can have a |", item)
		case name != codec.PropertyKeys && wire.IsSystemProperty(name):
			return nil, invalid("the property %.60q belongs to RocketMQ; use another name", name)
		default:
			properties = append(properties, codec.Pair{Name: name, Value: value})
		}
	}
	return properties, nil
}

// checkAfterOf returns 0 for a message that is no half.
func checkAfterOf(properties codec.Pairs) (time.Duration, error) {
	text, isHalf := properties.Lookup(propertyCheckAfter)
	if !isHalf {
		return 0, nil
	}
	seconds, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || seconds < 1 || seconds > maxCheckAfter {
		return 0, invalid("%s is %.40q; give from 1 to %d seconds", propertyCheckAfter, text, maxCheckAfter)
	}
	return time.Duration(seconds) * time.Second, nil
}
