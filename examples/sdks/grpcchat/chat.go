// Package grpcchat is a chat front end on gRPC. It knows nothing of streamslo. Its service is:
//
//	package chat;
//	service Chat {
//	  rpc Ask(google.protobuf.StringValue) returns (stream google.protobuf.StringValue);
//	}
//
// The messages are well-known types and the stubs are written out, so it builds without protoc.
package grpcchat

import (
	"context"
	"log/slog"

	"github.com/openai/openai-go/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/streamslo/streamslo/examples/sdks/internal/llm"
)

// Text is a question, or a piece of an answer.
type Text = wrapperspb.StringValue

var desc = grpc.ServiceDesc{
	ServiceName: "chat.Chat", HandlerType: (*any)(nil),
	Streams: []grpc.StreamDesc{{StreamName: "Ask", ServerStreams: true, Handler: serveAsk}},
}

// NewServer returns a server with the Chat service.
func NewServer(model llm.Model, opts ...grpc.ServerOption) *grpc.Server {
	s := grpc.NewServer(opts...)
	s.RegisterService(&desc, model)
	return s
}

func serveAsk(model any, stream grpc.ServerStream) error {
	ctx, question := stream.Context(), new(Text)
	if err := stream.RecvMsg(question); err != nil {
		return err
	}
	if question.GetValue() == "" {
		return status.Error(codes.InvalidArgument, "the question is empty")
	}
	err := model.(llm.Model)(ctx, []llm.Message{openai.UserMessage(question.GetValue())}, func(text string) error {
		return stream.SendMsg(wrapperspb.String(text))
	})
	if err != nil && ctx.Err() == nil {
		slog.Error("cannot answer", "error", err)
		return status.Error(codes.Unavailable, "the model is unavailable")
	}
	return status.FromContextError(err).Err()
}

// Ask is the client's stub. The stream ends in io.EOF if the answer is complete.
func Ask(ctx context.Context, conn grpc.ClientConnInterface, question string) (grpc.ServerStreamingClient[Text], error) {
	stream, err := conn.NewStream(ctx, &desc.Streams[0], "/chat.Chat/Ask")
	if err != nil {
		return nil, err
	}
	if err := stream.SendMsg(wrapperspb.String(question)); err != nil {
		return nil, err
	}
	return &grpc.GenericClientStream[Text, Text]{ClientStream: stream}, stream.CloseSend()
}
