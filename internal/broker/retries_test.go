package broker

import (
	"fmt"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

const retries, deadLetters = "%RETRY%billing", "%DLQ%billing"

func sendBackRequest(logOffset int64, fields ...string) *codec.Command {
	return req(codec.SendMessageBack,
		append([]string{"group", "billing", "offset", fmt.Sprint(logOffset), "delayLevel", "0"}, fields...)...)
}

func TestLevelsAreNeverEarly(t *testing.T) {
	f := newFixture(t)
	f.send("orders", "last", "DELAY", "99")
	waiting := f.send("orders", "second", "DELAY", "2")
	f.send("orders", "now", "DELAY", "0")
	view := func() *codec.Command { return req(codec.ViewMessage, "offset", fmt.Sprint(waiting)) }
	same(t, "while it waits", fmt.Sprint(bodies(f.records(f.ok(view())))), "[second]")

	f.advance(4999 * time.Millisecond)
	f.wantBodies("orders", "now")
	f.advance(time.Millisecond)
	f.wantBodies("orders", "now", "second")
	f.want(view(), codec.SystemError, "no message")
	f.advance(2*time.Hour - 5001*time.Millisecond)
	f.wantBodies("orders", "now", "second")
	f.advance(time.Millisecond)
	last := f.messages("orders")[2]
	wantPairs(t, last.Properties, "DELAY", "18", "REAL_TOPIC", "orders", "REAL_QID", "0")
	same(t, "born", last.BornTime, 1234)
}

func TestRetriesClimbTheLevelsToTheDeadLetters(t *testing.T) {
	f := newFixture(t)
	origin := f.send("orders", "poison", "UNIQ_KEY", "u")
	offset := origin
	for i, wait := range []time.Duration{10 * time.Second, 30 * time.Second, time.Minute} {
		f.ok(sendBackRequest(offset, "maxReconsumeTimes", "3"))
		f.advance(wait - time.Millisecond)
		same(t, "retries before their time", len(f.messages(retries)), i)
		f.advance(time.Millisecond)
		retry := f.messages(retries)[i]
		same(t, "count", retry.ReconsumeTimes, int32(i+1))
		offset = retry.LogOffset
	}
	f.wantBodies(deadLetters)
	f.ok(sendBackRequest(offset, "maxReconsumeTimes", "3"))
	f.wantBodies(deadLetters, "poison")
	wantPairs(t, f.messages(deadLetters)[0].Properties, "RETRY_TOPIC", "orders", "ORIGIN_MESSAGE_ID", offsetID(origin),
		"UNIQ_KEY", "u")
}

func TestConsumersAndOperatorsSteerRetries(t *testing.T) {
	f := newFixture(t)
	f.ok(sendBackRequest(f.send("orders", "soon"), "delayLevel", "1"))
	f.ok(sendBackRequest(f.send("orders", "hopeless"), "delayLevel", "-1"))
	f.ok(withBody(req(200), `{"groupName":"billing","retryMaxTimes":0}`))
	f.ok(sendBackRequest(f.send("orders", "no retries")))
	f.ok(withBody(req(200), `{"groupName":"billing","retryQueueNums":0}`))
	f.ok(sendBackRequest(f.send("orders", "turned off")))
	f.want(sendBackRequest(1, "group", "audit"), codec.SystemError, "no message is stored at offset 1")

	f.advance(time.Second)
	f.wantBodies(retries, "soon")
	f.advance(time.Hour)
	f.wantBodies(retries, "soon")
	f.wantBodies(deadLetters, "hopeless", "no retries")
}

func TestAConsumersOwnResendIsARetry(t *testing.T) {
	f := newFixture(t)
	for count, body := range []string{"again", "used up"} {
		s := newSend(retries, body, "DELAY", "3", "TRAN_MSG", "true")
		s.ReconsumeTimes, s.MaxReconsumeTimes = int32(count+1), new(int32(2))
		f.ok(s.Command())
	}
	f.wantBodies(deadLetters, "used up")
	f.wantBodies(retries)
	f.advance(10 * time.Second)
	f.wantBodies(retries, "again")
}
