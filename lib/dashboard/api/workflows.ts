import { z } from 'zod';
import type { Admin } from '../../index';
import { readJson } from '../../support/read-json';
import { HttpError } from '../http';
import type { WorkflowActions } from '../protocol';
import { byId, type Endpoints } from './input';

export function workflowActions(admin: Admin): Endpoints<WorkflowActions> {
  return {
    async signal(input, payload) {
      const { id, name } = byId.extend({ name: z.string() }).parse(input);
      if ((await admin.signal(id, name, parsePayload(payload))) > 0) return true;
      throw new HttpError(404, 'The workflow has ended or is gone, so nothing was sent.');
    },
  };
}

function parsePayload(encoded: string | undefined): unknown {
  try {
    return encoded ? readJson(decodeURIComponent(encoded)) : undefined;
  } catch {
    throw new HttpError(400, 'The payload is not JSON. Text needs quotes, as in "yes" or {"by": "ann"}.');
  }
}
