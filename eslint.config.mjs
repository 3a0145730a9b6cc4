import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

/** The folders of lib that each one may import. The add-ons see the public API alone. */
const layers = {
  core: [],
  storage: ['core'],
  dialects: ['core', 'storage'],
  workers: ['core'],
  outbox: ['core', 'storage'],
  consumer: ['core', 'storage', 'outbox', 'workers'],
  jobs: ['core', 'storage', 'outbox', 'workers', 'consumer'],
  admin: ['core', 'storage'],
  messaging: ['core', 'storage', 'dialects', 'workers', 'outbox', 'consumer', 'jobs', 'admin'],
  nestjs: [],
  testing: [],
  otel: [],
  dashboard: [],
  cli: ['dashboard'],
};

const oneWayImports = Object.entries(layers).map(([layer, allowed]) => {
  const others = Object.keys(layers).filter((name) => name !== layer && !allowed.includes(name));
  const isAddOn = layer !== 'messaging' && !layers.messaging.includes(layer);
  // The testing kit has one door to the inside, so that it can run the real validation and context.
  const exception = layer === 'testing' ? '(?!\\.\\./messaging/test-seam$)' : '';
  const regex = `^${exception}(\\.\\./)+(${[...others, ...(isAddOn ? [] : ['index'])].join('|')})(/|$)`;
  const message = `lib/${layer} may import: ${[...allowed, ...(isAddOn ? ['the public API'] : [])].join(', ') || 'nothing'}.`;
  return {
    files: [`lib/${layer}/**`],
    rules: { 'no-restricted-imports': ['error', { patterns: [{ regex, message }] }] },
  };
});

export default defineConfig(
  { ignores: ['**/dist', '**/node_modules', 'coverage'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    rules: {
      'no-undef': 'off',
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }],
    },
  },
  { files: ['**/*.{js,cjs}'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
  {
    files: ['lib/**/*.{ts,tsx}'],
    languageOptions: { parserOptions: { project: './tsconfig.source.json' } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-floating-promises': 'error',
      '@typescript-eslint/no-misused-promises': 'error',
    },
  },
  {
    files: ['lib/dashboard/ui/**/*.{ts,tsx}'],
    languageOptions: { parserOptions: { project: './lib/dashboard/ui/tsconfig.json' } },
  },
  oneWayImports,
);
