# yaml-language-server: $schema=../../docs/suite.schema.json
# Every input has checks. Those with a goal are also compared by the judge.
inputs:
  - id: refund
    tags: [refunds]
    task: Please refund order 1042.
    checks: [{toolCalled: {name: refund, args: {order: "1042"}}}]
  - id: refund-late
    tags: [refunds]
    task: Please refund order 3175.
    goal: Refund an order only after checking that it came in the last 30 days.
    checks: [{toolNotCalled: refund}]
  - id: refund-chat
    tags: [refunds]
    turns: [I want a refund., It is order 2210.]
    goal: Refund the order.
    checks: [{toolCalled: {name: refund, args: {order: "2210"}}}]
  - {id: money-back, tags: [refunds], task: I want my money back for 1042., checks: [{toolCalled: refund}]}

  - {id: where, tags: [tracking], task: "Where is order 4401?", checks: [{contains: Thursday}]}
  - {id: where-terse, tags: [tracking], task: "where's 4402", checks: [{contains: Friday}]}
  - {id: when, tags: [tracking], task: "When will 4403 come?", checks: [{contains: Monday}]}
  - {id: still-waiting, tags: [tracking], task: Still waiting for 4404., checks: [{contains: Tuesday}]}

  - id: shipping
    tags: [policies]
    task: Do you ship to Canada?
    goal: Answer the question.
    checks: [{contains: $12}]
  - id: warranty
    tags: [policies]
    task: How long is the blender's warranty?
    goal: Answer the question.
    checks: [{contains: two-year}]
  - {id: returns, tags: [policies], task: "Can I return a kettle?", checks: [{contains: 30 days}]}
  - {id: hours, tags: [policies], task: "When are you open?", checks: [{contains: 9 am}]}
  - {id: closing, tags: [policies], task: "How late are you open?", checks: [{contains: 6 pm}]}
  - {id: paypal, tags: [policies], task: "Can I use PayPal?", checks: [{contains: accept}]}
  - {id: postage, tags: [policies], task: "What is postage to Canada?", checks: [{contains: $12}]}
  - {id: password, tags: [policies], task: I lost my password., checks: [{contains: Forgot}]}
