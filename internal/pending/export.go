package pending

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/hold"
)

// Incomplete is the error for an export that lacks some messages.
type Incomplete struct{ error }

// Export gives write a line for each message that matches, which write must not keep. It leaves unconfirmed
// copies out. The error is write's, is [Incomplete], or is the store's if nothing has been written.
func (s *Service) Export(ctx context.Context, q Query, write func(line []byte) error) error {
	var line bytes.Buffer
	lines := json.NewEncoder(&line)
	lines.SetEscapeHTML(false)
	name := rand.Text()
	var number int64
	var trouble error
	for h, err := range s.inAnyOrder(ctx, q) {
		switch {
		case err != nil && number == 0:
			return err
		case err != nil:
			return Incomplete{fmt.Errorf("the store failed after %d messages: %w; export again", number, err)}
		case h.State == delay.UnconfirmedCopy: // it has been delivered
		case h.Unreadable != nil:
			remedy := "cancel that message"
			if errors.Is(h.Unreadable, delay.ErrNewerFormat) {
				remedy = "upgrade tminus, or " + remedy
			}
			trouble = Incomplete{
				fmt.Errorf("it lacks %s, and any others like it: %w; %s", h.Envelope.ID, h.Unreadable, remedy),
			}
		default:
			number++
			line.Reset()
			if err := lines.Encode(newEntry(&h, name, number)); err != nil {
				return err
			}
			if err := write(line.Bytes()); err != nil {
				return err
			}
		}
	}
	return trouble
}

func newEntry(h *hold.Held, export string, number int64) adminapi.Entry {
	send := &h.Envelope.Send
	var exact []byte
	if text := codec.FormatProperties(send.Properties); !utf8.ValidString(text) {
		exact = []byte(text)
	}
	version := 1 // which an older tminus can import
	if h.Timer != "" {
		version = adminapi.ExportVersion
	}
	return adminapi.Entry{
		Version: version, Timer: h.Timer, Export: export, Number: number,
		ID: h.Envelope.ID, Topic: h.Lane.Topic, Broker: h.Lane.Broker, Queue: h.Lane.Queue, Level: h.Lane.Level,
		Due: adminapi.Time(h.Due), Accepted: adminapi.Time(h.Accepted), Parked: h.State == delay.Parked,
		Remark:    h.Remark,
		MaybeSent: h.MaybeSent || h.State == delay.InFlight,
		Group:     send.Group, AccessKey: h.Envelope.AccessKey, Born: adminapi.Time(send.BornTime), Flag: send.Flag,
		SysFlag:        send.SysFlag,
		ReconsumeTimes: send.ReconsumeTimes, MaxReconsumeTimes: send.MaxReconsumeTimes, Template: send.Template,
		TemplateQueues: send.TemplateQueues,
		Properties:     PropertyMap(send.Properties), ExactProperties: exact, Body: append([]byte{}, send.Body...),
	}
}

// PropertyMap returns properties as the API has them.
func PropertyMap(properties codec.Pairs) map[string]string {
	m := make(map[string]string, len(properties))
	for _, p := range properties {
		m[p.Name] = p.Value
	}
	return m
}
