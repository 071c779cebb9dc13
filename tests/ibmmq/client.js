// An ordinary program for IBM's client: node client.js QUEUE
'use strict';

const mq = require('ibmmq');

const { MQC } = mq;
const queue = process.argv[2];

function check(error) {
  if (error) throw error;
}

function open(connection, options, selector) {
  const descriptor = new mq.MQOD();
  descriptor.ObjectName = queue;
  descriptor.SelectionString = selector;
  let opened;
  mq.OpenSync(connection, descriptor, options, (error, object) => {
    check(error);
    opened = object;
  });
  return opened;
}

function put(connection, object, amount) {
  const [md, pmo] = [new mq.MQMD(), new mq.MQPMO()];
  md.Format = MQC.MQFMT_STRING;
  pmo.NewMsgHandle = mq.CrtMh(connection, new mq.MQCMHO());
  for (const [name, value] of Object.entries({ amount, payee: 'SECRET payee' })) {
    mq.SetMp(connection, pmo.NewMsgHandle, new mq.MQSMPO(), name, new mq.MQPD(), value);
  }
  mq.PutSync(object, md, pmo, `SECRET ${amount}`, check);
}

function get(connection, object, options, label) {
  const [md, gmo, buffer] = [new mq.MQMD(), new mq.MQGMO(), Buffer.alloc(8)];
  gmo.Options = options | MQC.MQGMO_PROPERTIES_IN_HANDLE | MQC.MQGMO_CONVERT;
  gmo.MsgHandle = mq.CrtMh(connection, new mq.MQCMHO());
  const length = mq.GetSync(object, md, gmo, buffer);
  const words = [label, md.Format.trim(), buffer.toString('utf8', 0, length)];
  for (const name of ['amount', 'payee']) {
    const inquiry = [new mq.MQIMPO(), new mq.MQPD(), name, Buffer.alloc(100)];
    mq.InqMp(connection, gmo.MsgHandle, ...inquiry, (error, _, value) => {
      check(error);
      words.push(`${name}=${value}`);
    });
  }
  console.log(words.join(' '));
}

mq.ConnxSync('SANDBOX', new mq.MQCNO(), (error, connection) => {
  check(error);
  const object = open(connection, MQC.MQOO_OUTPUT | MQC.MQOO_INPUT_SHARED | MQC.MQOO_BROWSE, null);
  [0, 1, 2].forEach((amount) => put(connection, object, amount));
  get(connection, object, MQC.MQGMO_BROWSE_FIRST | MQC.MQGMO_MARK_BROWSE_HANDLE, 'browsed');
  const bare = new mq.MQGMO();
  bare.Options = MQC.MQGMO_NO_PROPERTIES;
  mq.GetSync(object, new mq.MQMD(), bare, Buffer.alloc(7), (short) => console.log('short', short.mqrc));
  get(connection, open(connection, MQC.MQOO_INPUT_SHARED, 'amount > 1'), 0, 'selected');
  get(connection, object, MQC.MQGMO_SYNCPOINT_IF_PERSISTENT, 'got');
  mq.Cmit(connection, check);

  bare.Options |= MQC.MQGMO_WAIT;
  bare.WaitInterval = 30000;
  mq.Get(object, new mq.MQMD(), bare, (failure, _object, _gmo, _md, buffer) => {
    check(failure);
    console.log('called back', buffer.toString());
    process.exit(0);
  });
  mq.Ctl(connection, MQC.MQOP_START, check);
});
