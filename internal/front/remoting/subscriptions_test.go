package remoting

import (
	"testing"
	"time"
)

const heartbeatWithSQL = `{"consumerDataSet":[{"groupName":"g","subscriptionDataSet":[` +
	`{"topic":"t","expressionType":"SQL92","subString":"a > 1"}]}]}`

func TestASavedSubscriptionExpires(t *testing.T) {
	now := time.Unix(1_700_000_000, 0)
	own := subscriptions{}
	own.addHeartbeat([]byte(heartbeatWithSQL), now)
	stored, err := own.encode()
	if err != nil {
		t.Fatal(err)
	}
	for age, want := range map[time.Duration]string{subscriptionLasts - 1: "a > 1", subscriptionLasts: ""} {
		if got := parseSubscriptions(stored, now.Add(age))[groupTopic{"g", "t"}].Expression; got != want {
			t.Errorf("after %s, the filter is %q, want %q", age, got, want)
		}
	}
}

func FuzzSubscriptions(f *testing.F) {
	f.Add([]byte(heartbeatWithSQL))
	f.Fuzz(func(t *testing.T, data []byte) {
		now := time.Unix(1_700_000_000, 0)
		all := parseSubscriptions(data, now)
		all.addHeartbeat(data, now)
		stored, err := all.encode()
		if got := parseSubscriptions(stored, now); err == nil && len(data) < 10_000 && len(got) != len(all) {
			t.Errorf("stored %v, and read %v", all, got)
		}
	})
}
