# Deploy one stack for each plugin block, in the region of its pools:
#
#   aws cloudformation deploy --template-file queue.yaml --stack-name nomad-interruptions
#
# Then set interruption_queue to the QueueURL output, and give the agent's role
# ../iam/aws-interruption-queue.json.
AWSTemplateFormatVersion: "2010-09-09"
Description: The queue from which a Nomad Autoscaler target learns what AWS will do to instances.

Parameters:
  QueueName:
    Type: String
    Default: nomad-interruptions

Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Ref QueueName
      # Four days, so that a maintenance notice outlasts an agent that is down.
      MessageRetentionPeriod: 345600
      # EventBridge cannot write to a queue that uses the AWS-managed KMS key.
      SqsManagedSseEnabled: true

  # Whoever may send to the queue can have nodes drained.
  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues:
        - !Ref Queue
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OnlyTheseRulesSend
            Effect: Allow
            Principal:
              Service: events.amazonaws.com
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt SpotRule.Arn
                  - !GetAtt StateRule.Arn
                  - !GetAtt MaintenanceRule.Arn
                  - !GetAtt LifecycleRule.Arn
          - Sid: OnlyOverTLS
            Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt Queue.Arn
            Condition:
              Bool:
                aws:SecureTransport: "false"

  SpotRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type:
          - EC2 Spot Instance Interruption Warning
          - EC2 Instance Rebalance Recommendation
      Targets:
        - Id: queue
          Arn: !GetAtt Queue.Arn

  StateRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Instance State-change Notification]
        detail:
          state: [stopping, stopped, shutting-down, terminated]
      Targets:
        - Id: queue
          Arn: !GetAtt Queue.Arn

  MaintenanceRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.health]
        detail-type: [AWS Health Event]
        detail:
          service: [EC2]
          eventTypeCategory: [scheduledChange]
      Targets:
        - Id: queue
          Arn: !GetAtt Queue.Arn

  LifecycleRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.autoscaling]
        detail-type: [EC2 Instance-terminate Lifecycle Action]
      Targets:
        - Id: queue
          Arn: !GetAtt Queue.Arn

Outputs:
  QueueURL:
    Description: The value of interruption_queue.
    Value: !Ref Queue
  QueueARN:
    Description: The resource for the agent's IAM policy.
    Value: !GetAtt Queue.Arn
