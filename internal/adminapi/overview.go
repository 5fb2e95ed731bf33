package adminapi

// Totals counts held messages.
type Totals struct {
	Held        int64 `json:"held"` // waiting or in flight
	Parked      int64 `json:"parked"`
	Unconfirmed int64 `json:"unconfirmed"` // copies of delivered messages
	NextDue     Time  `json:"next_due,omitempty"`
}

// Level is one of the table, or another that holds something.
type Level struct {
	Level int    `json:"level"`
	Delay string `json:"delay,omitempty"`
	Totals
}

// Levels lists them in order.
type Levels struct {
	Levels []Level `json:"levels"`
}

// Topic is one that holds something, or is paused.
type Topic struct {
	Topic  string `json:"topic"`
	Paused bool   `json:"paused"`
	Totals
}

// Switched is the answer to a pause or a resume.
type Switched struct {
	Topic
	Changed bool   `json:"changed"`
	Note    string `json:"note,omitempty"`
}

// Topics lists them by name.
type Topics struct {
	Topics []Topic `json:"topics"`
	Now    Time    `json:"now"`
}

// Histogram is what falls due when.
type Histogram struct {
	From    Time    `json:"from"`
	StepMs  int64   `json:"step_ms"` // 0 if the request gave edges
	Counts  []int64 `json:"counts"`
	Earlier int64   `json:"earlier"`
	Later   int64   `json:"later"`
}

// Server is what a replica can say of itself without its store.
type Server struct {
	Now           Time   `json:"now"`
	NameServer    string `json:"name_server"` // the address to give to clients
	MaxDelayMs    int64  `json:"max_delay_ms"`
	TestClock     bool   `json:"test_clock"`
	ClockOffsetMs int64  `json:"clock_offset_ms"` // how far the test clock has been moved in all
}

// Overview is the state of one replica, and of the schedule.
type Overview struct {
	Now       Time  `json:"now"`
	Store     Store `json:"store"`
	OverdueMs int64 `json:"overdue_ms"`
	Totals
	Levels       []Level   `json:"levels"`
	PausedTopics []string  `json:"paused_topics"`
	Lateness     Lateness  `json:"lateness"` // over the last minute
	Seconds      []Second  `json:"seconds"`  // of the last minute, oldest first
	Upstream     []Peer    `json:"upstream"`
	Refusals     []Refusal `json:"refusals"` // newest first
	Connections  int       `json:"connections"`
	// NotServing is why this replica fails /readyz, apart from its store.
	NotServing string `json:"not_serving,omitempty"`
}

// Store is how the schedule's store is doing.
type Store struct {
	Kind     string `json:"kind"`
	Shards   int    `json:"shards"`
	Leading  int    `json:"leading"`
	Readable bool   `json:"readable"` // if not, the totals are unknown
	Trouble  string `json:"trouble,omitempty"`
}

// Lateness gives bounds that half, and 99%, of some releases kept to.
type Lateness struct {
	Released int64   `json:"released"`
	P50Ms    float64 `json:"p50_ms"`
	P99Ms    float64 `json:"p99_ms"`
	MaxMs    float64 `json:"max_ms"`
}

// Second is what happened in one.
type Second struct {
	Accepted int64 `json:"accepted"`
	Refused  int64 `json:"refused"`
	Lateness
}

// Peer is a name server or a broker.
type Peer struct {
	Broker  string `json:"broker,omitempty"`
	Addr    string `json:"addr"`
	Held    int64  `json:"held,omitempty"` // for a broker, parked messages included
	Trouble string `json:"trouble,omitempty"`
}

// Refusal is the last of a run of refused sends or releases that were alike.
type Refusal struct {
	At     Time   `json:"at"`
	Topic  string `json:"topic"`
	Group  string `json:"group"`
	Code   int    `json:"code"`
	Reason string `json:"reason"`
	Remark string `json:"remark"`
	Times  int64  `json:"times"`
}

// Connection is a client's.
type Connection struct {
	Addr      string   `json:"addr"`
	Protocol  string   `json:"protocol"`
	Broker    string   `json:"broker,omitempty"`
	Since     Time     `json:"since"`
	Language  string   `json:"language,omitempty"`
	Version   string   `json:"version,omitempty"`
	AccessKey string   `json:"access_key,omitempty"`
	ClientID  string   `json:"client_id,omitempty"`
	Producers []string `json:"producer_groups,omitempty"`
	Consumers []string `json:"consumer_groups,omitempty"`
}

// Clients lists connections, oldest first.
type Clients struct {
	Clients []Connection `json:"clients"`
	Now     Time         `json:"now"`
}
