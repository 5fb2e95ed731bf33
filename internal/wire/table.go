package wire

import "github.com/tminus-mq/tminus/codec"

// Kind is what a request does, as far as a proxy must know.
type Kind uint8

// The kinds. Those from [Route] on are for name servers.
const (
	Other      Kind = iota // it and its reply are relayed without a look
	Send                   // may be delayed; the reply has offset ids
	Reply                  // request-reply's answer: a send that is never delayed
	Pull                   // the reply has records
	Query                  // the reply has records, but clients do not try it again
	Heartbeat              // makes its connection a member of groups
	Unregister             // ends that
	Recall                 // withdraws a delayed message

	Route        // the reply names a topic's brokers
	Cluster      // the reply names every broker
	SystemTopics // the reply names one broker
	Broadcast    // a change, which every name server must hear
)

// IsForNameServers reports whether name servers serve the kind, and not brokers.
func (k Kind) IsForNameServers() bool { return k >= Route }

// IsRetried reports whether every client takes code 14 for this kind as "try again". For most other
// kinds an invented error does harm. Java reads one for a saved offset as "none", and skips the
// backlog. Go reads one for a send-back as success.
func (k Kind) IsRetried() bool { return k == Send || k == Reply || k == Pull }

// Access is which accounts may make a request.
type Access uint8

// The kinds of access. Each but the first two applies to the topics and groups that the request names.
const (
	// Admins is for every code that the table does not open to others. Apache lets most of those
	// through unchecked, deletions included.
	Admins Access = iota
	AnyAccount
	Producing  // PUB on the topic
	Consuming  // SUB on the topic and on the group
	Inspecting // PUB or SUB on each
)

// Names says how a body holds the names of topics and groups.
type Names uint8

// The ways.
const (
	NoNames Names = iota
	InJSON
	InRecords
)

// Request describes a request code. The zero value describes an unknown one.
type Request struct {
	Kind   Kind
	Access Access
	// Names is about the bodies of both the request and its reply.
	Names Names
}

// Describe returns what is known of a request code.
func Describe(code codec.Code) Request { return requests[code] }

var requests = map[codec.Code]Request{
	// Producers.
	codec.SendMessage:    {Send, Producing, NoNames},
	codec.SendMessageV2:  {Send, Producing, NoNames},
	codec.SendBatch:      {Send, Producing, NoNames},
	codec.SendReply:      {Reply, Producing, NoNames},
	codec.SendReplyV2:    {Reply, Producing, NoNames},
	codec.EndTransaction: {Other, Producing, NoNames},
	codec.RecallMessage:  {Recall, Producing, NoNames},

	// Consumers.
	codec.Heartbeat:            {Heartbeat, Consuming, InJSON},
	codec.UnregisterClient:     {Unregister, Consuming, NoNames},
	codec.PullMessage:          {Pull, Consuming, InRecords},
	codec.LitePullMessage:      {Pull, Consuming, InRecords},
	codec.PopMessage:           {Pull, Consuming, InRecords},
	codec.PeekMessage:          {Pull, Consuming, InRecords},
	codec.QueryConsumerOffset:  {Other, Consuming, NoNames},
	codec.UpdateConsumerOffset: {Other, Consuming, NoNames},
	codec.ResetOffsets:         {Other, Consuming, InJSON},
	codec.GetConsumerList:      {Other, Consuming, NoNames},
	codec.SendMessageBack:      {Other, Consuming, NoNames},
	codec.LockQueues:           {Other, Consuming, InJSON},
	codec.UnlockQueues:         {Other, Consuming, InJSON},
	codec.CheckFilter:          {Other, Consuming, InJSON},
	codec.QueryAssignment:      {Other, Consuming, InJSON},
	codec.AckBatch:             {Other, Consuming, InJSON},
	AckMessage:                 {Other, Consuming, NoNames},
	ChangeInvisibleTime:        {Other, Consuming, NoNames},
	WaitForMessages:            {Other, Consuming, NoNames},

	// Look-ups. One by offset need name no topic, so the rights are checked on its reply.
	codec.QueryMessage: {Query, Consuming, InRecords},
	codec.ViewMessage:  {Query, AnyAccount, InRecords},

	// The state of a topic or a group.
	SearchOffset:          {Other, Inspecting, NoNames},
	codec.GetMaxOffset:    {Other, Inspecting, NoNames},
	GetMinOffset:          {Other, Inspecting, NoNames},
	GetEarliestTime:       {Other, Inspecting, NoNames},
	codec.GetTopicStats:   {Other, Inspecting, InJSON},
	codec.GetConsumers:    {Other, Inspecting, InJSON},
	codec.GetConsumeStats: {Other, Inspecting, InJSON},
	GetProducers:          {Other, Inspecting, NoNames},
	GetTopicConsumers:     {Other, Inspecting, NoNames},
	GetTopicConfig:        {Other, Inspecting, NoNames},

	// Listings.
	GetTopicConfigs:       {Other, AnyAccount, NoNames},
	GetRuntimeInfo:        {Other, AnyAccount, NoNames},
	GetKV:                 {Other, AnyAccount, NoNames},
	GetGroupConfigs:       {Other, AnyAccount, NoNames},
	GetTopicNames:         {Other, AnyAccount, NoNames},
	GetBrokerSystemTopics: {Other, AnyAccount, NoNames},
	codec.GetSystemTopics: {SystemTopics, AnyAccount, NoNames},

	// On a name server's port these two need no account at all.
	codec.GetRoute:       {Route, Admins, NoNames},
	codec.GetClusterInfo: {Cluster, Admins, NoNames},

	// Changes.
	codec.UpdateGroup:      {Other, Admins, InJSON},
	codec.DeleteTopicRoute: {Broadcast, Admins, NoNames},
	PutKV:                  {Broadcast, Admins, NoNames},
	DeleteKV:               {Broadcast, Admins, NoNames},
	WipeWritePermission:    {Broadcast, Admins, NoNames},
	RestoreWritePermission: {Broadcast, Admins, NoNames},
	RegisterTopic:          {Broadcast, Admins, NoNames},
	UpdateNameServerConfig: {Broadcast, Admins, NoNames},

	// From a broker to a client.
	codec.CheckTransaction:   {Other, Admins, InRecords},
	codec.ConsumeDirectly:    {Other, Admins, InRecords}, // but its reply has no records
	codec.ResetClientOffsets: {Other, Admins, InJSON},
}
