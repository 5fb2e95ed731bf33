//go:build integration

package faults

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tminus-mq/tminus/internal/grpcclient"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

const (
	consumedTopic = "parcels"
	invisible     = 2 * time.Second
	// receiveWait is short, since the checker counts the invisible time from the start of a receive.
	receiveWait = 300 * time.Millisecond
	batchSize   = 8
)

var (
	errStale = errors.New("the handle is stale")
	// errEnded is how ONS HTTP answers a repeated acknowledgement after the deadline.
	errEnded = errors.New("the message has ended")
	// errWrong marks an answer that no fault excuses.
	errWrong = errors.New("a wrong answer")
)

// parcel is a message in a consumer's hands.
type parcel struct {
	Key     string `xml:"MessageId"`
	Body    string `xml:"MessageBody"`
	Handle  string `xml:"ReceiptHandle"`
	Attempt int32  `xml:"ConsumedTimes"`
}

// door is the way to one replica, over gRPC and ONS HTTP.
type door struct {
	addr string
	web  http.Transport

	mu     sync.Mutex
	client *grpcclient.Client // or nil
}

// use starts afresh after a broken connection, since gRPC would wait longer and longer to dial again.
func (d *door) use(call func(context.Context, *grpcclient.Client) (*v2pb.Status, error)) (err error) {
	d.mu.Lock()
	if d.client == nil {
		d.client, err = grpcclient.Dial(grpcclient.Config{Addr: d.addr})
	}
	client := d.client
	d.mu.Unlock()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), producerPatience)
	defer cancel()
	answer, err := call(ctx, client)
	if status.Code(err) == codes.Unavailable {
		d.drop(client)
	}
	if err != nil {
		return err
	}
	switch answer.GetCode() {
	case v2pb.Code_OK, v2pb.Code_MESSAGE_NOT_FOUND:
		return nil
	case v2pb.Code_INVALID_RECEIPT_HANDLE:
		return errStale
	case v2pb.Code_INTERNAL_SERVER_ERROR, v2pb.Code_PROXY_TIMEOUT, v2pb.Code_TOO_MANY_REQUESTS:
		return errors.New(answer.GetMessage())
	}
	return fmt.Errorf("%w: %v", errWrong, answer)
}

func (d *door) drop(client *grpcclient.Client) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if client != nil && d.client == client {
		client.Close()
		d.client = nil
	}
}

func (d *door) close() {
	d.drop(d.client)
	d.web.CloseIdleConnections()
}

type hasStatus interface {
	proto.Message
	GetStatus() *v2pb.Status
}

func (d *door) call(method string, req proto.Message, reply hasStatus) error {
	return d.use(func(ctx context.Context, c *grpcclient.Client) (*v2pb.Status, error) {
		err := c.Call(ctx, method, req, reply)
		return reply.GetStatus(), err
	})
}

func resource(name string) *v2pb.Resource { return &v2pb.Resource{Name: name} }

func (d *door) send(p *posting) error {
	return d.call("SendMessage", &v2pb.SendMessageRequest{Messages: []*v2pb.Message{{
		Topic: resource(consumedTopic), Body: body(p.key),
		SystemProperties: &v2pb.SystemProperties{
			MessageId: p.key, Keys: []string{p.key}, MessageGroup: &p.fifoKey, MessageType: v2pb.MessageType_FIFO,
		},
	}}}, &v2pb.SendMessageResponse{})
}

func (d *door) receive(group string) (parcels []parcel, err error) {
	err = d.use(func(ctx context.Context, c *grpcclient.Client) (*v2pb.Status, error) {
		messages, answer, err := c.Receive(ctx, &v2pb.ReceiveMessageRequest{
			Group: resource(group), MessageQueue: &v2pb.MessageQueue{Topic: resource(consumedTopic), Id: -1},
			BatchSize: batchSize, InvisibleDuration: durationpb.New(invisible),
			LongPollingTimeout: durationpb.New(receiveWait),
		})
		for _, m := range messages {
			s := m.GetSystemProperties()
			parcels = append(parcels,
				parcel{s.GetMessageId(), string(m.GetBody()), s.GetReceiptHandle(), s.GetDeliveryAttempt()})
		}
		return answer, err
	})
	return parcels, err
}

func (d *door) ack(group string, p parcel) error {
	return d.call("AckMessage", &v2pb.AckMessageRequest{
		Group: resource(group), Topic: resource(consumedTopic),
		Entries: []*v2pb.AckMessageEntry{{MessageId: p.Key, ReceiptHandle: p.Handle}},
	}, &v2pb.AckMessageResponse{})
}

func (d *door) change(group string, p parcel, to time.Duration) error {
	return d.call("ChangeInvisibleDuration", &v2pb.ChangeInvisibleDurationRequest{
		Group: resource(group), Topic: resource(consumedTopic), ReceiptHandle: p.Handle,
		InvisibleDuration: durationpb.New(to),
	}, &v2pb.ChangeInvisibleDurationResponse{})
}

func (d *door) forward(group string, p parcel) error {
	return d.call("ForwardMessageToDeadLetterQueue", &v2pb.ForwardMessageToDeadLetterQueueRequest{
		Group: resource(group), Topic: resource(consumedTopic), ReceiptHandle: p.Handle,
	}, &v2pb.ForwardMessageToDeadLetterQueueResponse{})
}

// request returns the text of an answer that is a success, or a 404.
func (d *door) request(method, query, content string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), producerPatience)
	defer cancel()
	url := "http://" + d.addr + "/topics/" + consumedTopic + "/messages?" + query
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(content))
	if err != nil {
		return "", err
	}
	req.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	reply, err := d.web.RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer func() { _ = reply.Body.Close() }()
	text, err := io.ReadAll(reply.Body)
	switch code := reply.StatusCode; {
	case err != nil:
		return "", err
	case slices.Contains([]int{http.StatusOK, http.StatusNoContent, http.StatusNotFound}, code):
		return string(text), nil
	case code >= http.StatusInternalServerError || code == http.StatusTooManyRequests:
		return "", errors.New(string(text))
	}
	return "", fmt.Errorf("%w: %s: %s", errWrong, reply.Status, text)
}

// receiveOverHTTP does not wait, as the shortest wait is a second.
func (d *door) receiveOverHTTP(group string) ([]parcel, error) {
	text, err := d.request(http.MethodGet, fmt.Sprintf("consumer=%s&numOfMessages=%d", group, batchSize), "")
	if err != nil || strings.Contains(text, "MessageNotExist") {
		return nil, err
	}
	var batch struct {
		Parcels []parcel `xml:"Message"`
	}
	if xml.Unmarshal([]byte(text), &batch) != nil || len(batch.Parcels) == 0 {
		return nil, fmt.Errorf("%w: %s", errWrong, text)
	}
	return batch.Parcels, nil
}

func (d *door) ackOverHTTP(group string, p parcel) error {
	text, err := d.request(http.MethodDelete, "consumer="+group,
		"<ReceiptHandles><ReceiptHandle>"+p.Handle+"</ReceiptHandle></ReceiptHandles>")
	switch {
	case text == "":
		return err
	case strings.Contains(text, "has ended already"):
		return errEnded
	case strings.Contains(text, "handed out again"):
		return errStale
	}
	return fmt.Errorf("%w: %s", errWrong, text)
}
