// Package v2pb has the messages of RocketMQ 5's gRPC protocol.
package v2pb

// Service is the name of the protocol's service on the wire.
const Service = "apache.rocketmq.v2.MessagingService"
