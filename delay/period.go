package delay

import "time"

// Period is a minute or an hour. Stores count what falls due in each, so that a
// histogram costs the same however many messages are held.
type Period struct {
	Hour   bool
	Number int64 // of whole minutes or hours since the epoch
}

const (
	minuteMillis = int64(time.Minute / time.Millisecond)
	hourMillis   = int64(time.Hour / time.Millisecond)
)

// PeriodsOf returns the minute and the hour that a due time is in.
func PeriodsOf(due int64) [2]Period {
	return [2]Period{{Number: due / minuteMillis}, {Hour: true, Number: due / hourMillis}}
}
